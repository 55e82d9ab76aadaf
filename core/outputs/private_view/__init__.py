"""The view that is itself differentially private: sample, generalize by a fixed rule, suppress what is rare."""

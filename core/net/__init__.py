"""The links between members, and a member's part in one run over them."""

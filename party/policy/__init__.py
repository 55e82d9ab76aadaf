"""The keys of a site's policy, by subject. `Policy`, in party/node/policy.py, joins them.

To add a key, declare it in its subject's class with a default that refuses, object there, and name it in standing.py.
"""

"""The keys of a site's policy, by subject. `Policy`, in party/node/policy.py, joins them.

To add a key, declare it in its subject's class with the default that a format 1 node file needs, object there, and name
it in standing.py. If format 2 has another default, that goes into `FORMAT_2_POLICY` in party/node/config.py.
"""

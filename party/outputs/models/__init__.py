"""A site's side of joint models."""

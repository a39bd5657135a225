"""Small tools that know nothing of the cluster: units, text, selectors and well-known names."""

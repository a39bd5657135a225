"""A model of Kubernetes on a virtual clock, for `unseat simulate`, the tests and the benchmarks.

`model.Kubernetes` joins the parts. Each part follows the store's changes, and looks only at what a change touched.
"""

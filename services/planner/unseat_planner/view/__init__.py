"""Read access to the cluster that records what each evaluation depends on."""

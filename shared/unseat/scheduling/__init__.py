"""A model of kube-scheduler 1.34 with its default profile: where a pod can go, and where it will."""

"""A throwaway Kubernetes control plane and NATS server on loopback, for the demo and the tests."""

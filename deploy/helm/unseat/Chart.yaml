apiVersion: v2
name: unseat
description: A Kubernetes descheduler that reacts to events and evicts only where that helps
version: 0.1.0
appVersion: 0.1.0

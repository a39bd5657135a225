# Prometheus alert rules. They take one installation's pods to share one `job`, as the chart's ServiceMonitor has it.
groups:
  - name: unseat
    rules:
      - alert: UnseatPolicyInvalid
        expr: min by (job) (unseat_policy_valid) == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The edited policy is invalid. The one before it is in force, and a pod that restarts will not start.
          description: The services' logs name the error, and so does `unseat validate`.

      # Only an evictor that is at work, or in a dry run, reports unseat_planners. If every pod is down, the alert
      # keeps itself firing for as long as Prometheus has them as targets.
      - alert: UnseatEvictorAbsent
        expr: >-
          (count by (job) (max_over_time(unseat_policy_valid[1h]))
          or (count by (job) (up) and count by (job) (ALERTS{alertname="UnseatEvictorAbsent"})))
          unless count by (job) (unseat_planners)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No evictor is at work.
          description: The evictor's /readyz gives the reason, such as NATS, the Lease or a missing permission.

      - alert: UnseatWatcherSilent
        expr: max by (job) (unseat_watcher_heartbeat_age_seconds) > 60
        for: 4m
        labels: {severity: warning}
        annotations:
          summary: The evictor hears no watcher that is in touch with the API server, so it evicts nothing.
          description: Check that a watcher runs. Its /readyz gives the reason, such as NATS or a missing permission.

      - alert: UnseatPlannerAbsent
        expr: max by (job) (unseat_planners) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The evictor hears no planner, so it evicts nothing.
          description: Check that a planner runs, is ready, and has the same policy.

      - alert: UnseatLagging
        expr: max by (job) (unseat_lag_seconds) > 30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The evictor's view is more than 30 s behind the watcher.
          description: Check the CPU of the evictor and of NATS, and the nodes' clocks.

      - alert: UnseatBrakeOn
        expr: max by (job, brake) (unseat_brake) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The brake {{ $labels.brake }} holds evictions back.
          description: Many nodes are not ready or are cordoned, or replacements keep timing out. See `unseat status`.

      - alert: UnseatEvictionsForbidden
        expr: sum by (job) (unseat_waiting_intents{reason="forbidden"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The API server forbids evictions.
          description: The evictor's log has the answer. Check its ClusterRole.

      - alert: UnseatMovesFutile
        expr: sum by (job) (increase(unseat_moves_total{outcome="futile"}[1h])) >= 10
        labels: {severity: info}
        annotations:
          summary: Ten or more moves in an hour did not help.
          description: See `unseat audit --verdict futile`, and check that schedulerScoring matches the scheduler.

      - alert: UnseatUsageUnavailable
        expr: sum by (job, source) (increase(unseat_usage_failures_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Real usage cannot be read from {{ $labels.source }}, so balancing by it has stopped.
          description: The watcher's log has the error, or says why the answer matches no node.

      - alert: UnseatPlanDrift
        expr: sum by (job) (increase(unseat_plan_drift_total[2h])) > 0
        labels: {severity: info}
        annotations:
          summary: The hourly sweep had to repair a plan.
          description: The plan is right again, but this is a bug in unseat.

      - alert: UnseatGateStuck
        expr: max by (job) (unseat_oldest_gate_seconds) > 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A pod has had unseat's scheduling gate for over 30 s, and cannot be scheduled.
          description: The evictor's log says why it cannot remove the gate. `unseat lift-holds` removes all of them.

      # 600 is the default of the policy's moveTimeout. The chart puts in the policy's own.
      - alert: UnseatPodStaysReleased
        expr: max by (job) (unseat_oldest_release_seconds) > 600
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A surge has outlasted moveTimeout, and its pod still has no ReplicaSet.
          description: Giving it back would most likely delete a good pod, because its Deployment's rollout is stuck. Repair the rollout, or undo it with `kubectl rollout undo`, and the evictor ends the surge. Its log says why the pod stays. If no evictor runs, use `unseat lift-holds`.

      - alert: UnseatSteeringFailed
        expr: max by (job) (unseat_steering_failed) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Steering does not work, so moves rely on prediction.
          description: See `unseat status`. Check that the API server reaches the webhook and trusts its certificate.

      - alert: UnseatSteeringOffTarget
        expr: |
          sum by (job) (increase(unseat_steered_landings_total{on_target="false"}[1h])) >= 5
          and
          sum by (job) (increase(unseat_steered_landings_total{on_target="false"}[1h]))
            > 0.2 * sum by (job) (increase(unseat_steered_landings_total[1h]))
        labels: {severity: info}
        annotations:
          summary: Over a fifth of the steered replacements in an hour missed their targets.
          description: Other pods took the room first, or the scheduler refused the node. See `unseat audit`.

      - alert: UnseatWebhookSlow
        expr: histogram_quantile(0.99, sum by (job, le) (rate(unseat_webhook_seconds_bucket[10m]))) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The steering webhook takes over 100 ms at the 99th percentile, which delays the creation of pods.
          description: Check the CPU of the evictor's pods.

# Prometheus alert rules for one cluster, whose managers are all scraped in the job "shoal".
groups:
  - name: shoal
    rules:
      - alert: ShoalManagerDown
        expr: up{job="shoal"} == 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "Manager {{ $labels.instance }} does not answer."}

      - alert: ShoalNoPrimary
        expr: (max(shoal_raft_is_primary) or vector(0)) == 0
        for: 30s
        labels: {severity: critical}
        annotations: {summary: "No manager is the primary, so nothing can be placed."}

      - alert: ShoalNodesUnhealthy
        expr: shoal_nodes{state="unhealthy"} + ignoring(state) shoal_nodes{state="pending"} > 0 and on(instance) shoal_raft_is_primary == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} nodes get no work. Run shoal doctor."}

      - alert: ShoalMemoryNearlyReserved
        expr: shoal_reserved_memory_bytes / shoal_capacity_memory_bytes > 0.9 and on(instance) shoal_raft_is_primary == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Over 90% of the cluster's memory is reserved."}

      - alert: ShoalCreatesRefused
        expr: sum by (reason) (increase(shoal_refusals_total[10m])) > 10
        labels: {severity: warning}
        annotations: {summary: "Creates find no node, mostly because of {{ $labels.reason }}."}

      - alert: ShoalQueueStuck
        expr: max(min_over_time(shoal_waiting_creates[1h])) > 0
        labels: {severity: info}
        annotations: {summary: "Creates have been waiting for room for an hour."}

      - alert: ShoalReschedulingFails
        expr: sum(rate(shoal_reschedules_total{result="failed"}[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "A container cannot be replaced. shoal status says why."}

      - alert: ShoalImageTransfersFail
        expr: sum(increase(shoal_image_transfers_total{result="failed"}[15m])) > 3
        labels: {severity: warning}
        annotations: {summary: "Images fail to reach the nodes that need them."}

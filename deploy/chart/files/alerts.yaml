groups:
  - name: tenon
    rules:
      - alert: TenonHasNoLeader
        expr: max(tenon_leader) < 1 or absent(tenon_leader)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Tenon is acting, so no node is launched or released
          description: The replicas are down, cannot reach the API server, or are standing by for Karpenter. Their logs name the Lease's holder.
      - alert: TenonPodsPending
        expr: max(tenon_pods_pending_oldest_seconds) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A pod has had no node for {{ $value | humanizeDuration }}
          description: Run `tenon plan` to list the pods that have no place, and `tenon explain pod NAME` for one of them.
      - alert: TenonNodeHeld
        expr: max by (node_name, reason) (tenon_node_held{reason!~"DaemonRepair|Retiring"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node_name }} has been cordoned by Tenon for 15 minutes
          description: Run `tenon explain node {{ $labels.node_name }}` to see what it waits for.
      - alert: TenonNodeStuck
        expr: max by (node_name, cause) (tenon_node_waiting) > 0
        for: 45m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node_name }} has been {{ $labels.cause }} for 45 minutes
          description: Run `tenon explain node {{ $labels.node_name }}` to see what it waits for.
      - alert: TenonLaunchesInVain
        expr: max by (nodepool) (tenon_pods_backed_off) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The nodes that NodePool {{ $labels.nodepool }} launches for {{ $value }} pods keep failing, or do not help them
          description: The pods' NoNodeFits events say why. An edit of the pool or its class ends their wait.
      - alert: TenonDaemonStuck
        expr: max by (daemonset) (tenon_daemon_pods_stuck) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: DaemonSet {{ $labels.daemonset }} has {{ $value }} pods that cannot be bound
          description: Run `tenon explain daemonset NAME -n NAMESPACE` to see what holds up the repair.
      - alert: TenonNodePoolBlocked
        expr: max by (nodepool) (tenon_nodepool_blocked) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: NodePool {{ $labels.nodepool }} cannot launch
          description: Its Ready condition says why.
      - alert: TenonNodePoolNearLimit
        expr: max by (nodepool, resource_type) (karpenter_nodepools_usage / (karpenter_nodepools_limit > 0)) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: NodePool {{ $labels.nodepool }} uses {{ $value | humanizePercentage }} of its {{ $labels.resource_type }} limit
          description: At the limit, pods stay Pending.
      - alert: TenonRolloutStuck
        expr: >-
          max by (nodepool) (tenon_nodepool_drifted_nodes > 0 and changes(tenon_nodepool_drifted_nodes[30m]) == 0)
          and max by (nodepool) (karpenter_nodepools_allowed_disruptions{reason="Drifted"}) > 0
          unless max by (nodepool) (tenon_nodepool_paused) > 0
        for: 45m
        labels: {severity: warning}
        annotations:
          summary: No drifted node of NodePool {{ $labels.nodepool }} has been replaced for over an hour
          description: "`tenon rollout status` names what blocks them."
      - alert: TenonStepsFailing
        expr: sum by (controller) (increase(controller_runtime_reconcile_errors_total[10m])) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Steps of Tenon's {{ $labels.controller }} loop keep failing
          description: The leader logs each cause after "will retry".
      - alert: TenonWatchFailing
        expr: max by (resource) (tenon_watch_failing_seconds) > 300
        labels: {severity: critical}
        annotations:
          summary: Tenon cannot watch {{ $labels.resource }}, so it disrupts nothing and may provision wrongly
          description: The replica logs the cause after "the watch on". Check its permissions, and the CRD if there is one.
      - alert: TenonWebhookUnreachable
        expr: max(tenon_webhook_reachable) < 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The API server cannot reach Tenon's webhook, so pods with unsafe sysctls are not steered
          description: With an overlay network, set the chart's hostNetwork. Otherwise let the control plane reach the webhook's port.

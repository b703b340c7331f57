# Too big for the room that is left on full nodes, and with no priority to preempt with.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: security}
spec:
  selector: {matchLabels: {app: security}}
  template:
    metadata: {labels: {app: security}}
    spec:
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources: {requests: {cpu: 600m, memory: 512Mi}}

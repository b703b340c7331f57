# Rendered from deploy/chart by `make generate`.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tenon
  labels:
    app.kubernetes.io/instance: tenon
    app.kubernetes.io/name: tenon
  namespace: kube-system
spec:
  replicas: 2
  revisionHistoryLimit: 10
  strategy:
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: tenon
      app.kubernetes.io/instance: tenon
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: tenon
        app.kubernetes.io/name: tenon
    spec:
      serviceAccountName: tenon
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: karpenter.sh/nodepool
                operator: DoesNotExist
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - labelSelector:
              matchLabels:
                app.kubernetes.io/instance: tenon
                app.kubernetes.io/name: tenon
            topologyKey: kubernetes.io/hostname
      dnsPolicy: ClusterFirst
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-cluster-critical
      securityContext:
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      tolerations:
      - key: CriticalAddonsOnly
        operator: Exists
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/instance: tenon
            app.kubernetes.io/name: tenon
        maxSkew: 1
        topologyKey: topology.kubernetes.io/zone
        whenUnsatisfiable: ScheduleAnyway
      containers:
        - name: controller
          image: "tenon:0.1.0"
          imagePullPolicy: IfNotPresent
          args: [run]
          env:
            - {name: BATCH_IDLE_DURATION, value: "1s"}
            - {name: BATCH_MAX_DURATION, value: "10s"}
            - {name: CLUSTER_NAME, value: "my-cluster"}
            - {name: HEALTH_PROBE_PORT, value: "8081"}
            - {name: IGNORE_DRA_REQUESTS, value: "true"}
            - {name: LEADER_ELECTION_NAME, value: "karpenter-leader-election"}
            - {name: LEADER_ELECTION_NAMESPACE, value: "kube-system"}
            - {name: LOG_LEVEL, value: "info"}
            - {name: METRICS_PORT, value: "8080"}
            - {name: MIN_VALUES_POLICY, value: "Strict"}
            - {name: PREFERENCE_POLICY, value: "Respect"}
            - {name: RESERVED_ENIS, value: "0"}
            - {name: TENON_ATTRITION, value: "true"}
            - {name: TENON_DRY_RUN_DAEMONS, value: "false"}
            - {name: TENON_EVICTION_PRICE, value: "0.003"}
            - {name: TENON_LOOK_AHEAD, value: "true"}
            - {name: TENON_PROVIDER, value: "aws"}
            - {name: TENON_STEERING, value: "nominate"}
            - {name: TENON_WEBHOOK_PORT, value: "8443"}
            - {name: TENON_WEBHOOK_SERVICE, value: "tenon"}
            - {name: VM_MEMORY_OVERHEAD_PERCENT, value: "0.075"}
          ports:
            - {name: http-metrics, containerPort: 8080}
            - {name: http, containerPort: 8081}
            - {name: https-webhook, containerPort: 8443}
          # The first calls to AWS come before the port opens.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 500m
              memory: 512Mi
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: tenon
  labels:
    app.kubernetes.io/instance: tenon
    app.kubernetes.io/name: tenon
  namespace: kube-system
spec:
  selector:
    app.kubernetes.io/name: tenon
    app.kubernetes.io/instance: tenon
  ports:
    - {name: http-metrics, port: 8080, targetPort: http-metrics}
    - {name: https-webhook, port: 443, targetPort: https-webhook}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  labels:
    app.kubernetes.io/instance: tenon
    app.kubernetes.io/name: tenon
  name: tenon
  namespace: kube-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: tenon
      app.kubernetes.io/instance: tenon
---
# The controller fills this in, with its certificate. It is here so that uninstalling removes it.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: tenon-sysctls
  labels:
    app.kubernetes.io/instance: tenon
    app.kubernetes.io/name: tenon

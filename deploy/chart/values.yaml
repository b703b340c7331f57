# Values that Karpenter's chart also has keep their names and meanings, so its values file can be reused.

# aws launches EC2 instances. none launches nothing, and only runs NodeProfile gates and sysctl steering.
provider: aws

# CRDs that are there already, such as Karpenter's, are left as they are, and uninstalling keeps them all.
# `helm template` cannot see which are there: turn this off where it would overwrite Karpenter's.
crds:
  install: true

controller:
  # No image is published: build one with `make image`, and push it to a registry of your own.
  image:
    repository: tenon
    tag: "" # the chart's appVersion
    digest: ""
  # Empty gives requests of 500m and 512Mi, and no limits.
  resources: {}
  # Any of the controller's variables, such as TENON_TIME_LIMIT. These win over the chart's.
  env: []
  envFrom: []
  extraVolumeMounts: []
  # Added to the container's own, which is non-root, read-only and without capabilities.
  securityContext: {}
  containerName: controller
  sidecarContainer: []
  sidecarVolumeMounts: []
  metrics: {port: 8080}
  healthProbe: {port: 8081}

# Each becomes the variable of the same name, as clusterName becomes CLUSTER_NAME.
settings:
  clusterName: "" # required on AWS
  clusterEndpoint: ""
  clusterCABundle: ""
  interruptionQueue: ""
  batchMaxDuration: 10s
  batchIdleDuration: 1s
  preferencePolicy: Respect
  minValuesPolicy: Strict
  vmMemoryOverheadPercent: 0.075
  reservedENIs: "0"
  ignoreDRARequests: true
  featureGates: {} # such as {staticCapacity: true, capacityBuffer: true, nodeOverlay: true}
  awsFeatureGates: {} # such as {nodeClassCEL: true}

logLevel: info

# Only report disruptions for these reasons: [all], or any of Empty, Underutilized, Drifted, Expired,
# DaemonRepair and Rebooted.
reportOnly: []
# Dollars that a consolidation is charged for each eviction. More is calmer, and less is cheaper.
evictionPrice: "0.003"
# Steers new pods and scale-downs so that nodes empty by themselves.
attrition: true
# While a pool's demand is rising, buys nodes with room for it.
lookAhead: true
# For pods with the label tenon.sh/surge. This adds the permission to get and patch pods in every namespace.
surge: false
# nominate, bind or off. bind adds the permission to bind any pod to any node.
steering: nominate
# Sizes new DaemonSets by a dry run. This adds the permission to create pods in every namespace.
dryRunDaemons: false

leaderElection:
  # On AWS the default is Karpenter's Lease, so that the two never act at once.
  name: ""
  # Where Karpenter is installed, if that is not this release's namespace.
  namespace: ""

# Steers pods with unsafe sysctls to the nodes that allow them.
webhook:
  enabled: true
  port: 8443

# Turn this on where the API server cannot reach pod addresses, as with an overlay network on EKS.
hostNetwork: false
# Default lets the controller start before the cluster's DNS has a node to run on.
dnsPolicy: ClusterFirst
dnsConfig: {}

serviceAccount:
  create: true
  name: ""
  # For IRSA: {eks.amazonaws.com/role-arn: ...}
  annotations: {}
additionalClusterRoleRules: []

# These two need the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  additionalLabels: {}
  relabelings: []
  metricRelabelings: []
  endpointConfig: {}
  sampleLimit:
prometheusRule:
  enabled: false
  additionalLabels: {}
# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

replicas: 2
revisionHistoryLimit: 10
# No surge, since a third replica may have no host to go to.
strategy:
  rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
podDisruptionBudget: {name: "", maxUnavailable: 1}
priorityClassName: system-cluster-critical
nodeSelector: {kubernetes.io/os: linux}
tolerations:
  - {key: CriticalAddonsOnly, operator: Exists}
# Off the nodes that Tenon may remove, and one to a host. Terms with no labelSelector get the pods' own.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: [{key: karpenter.sh/nodepool, operator: DoesNotExist}]
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      - topologyKey: kubernetes.io/hostname
topologySpreadConstraints:
  - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway}

nameOverride: ""
fullnameOverride: ""
additionalLabels: {}
additionalAnnotations: {}
podLabels: {}
podAnnotations: {}
podSecurityContext:
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
service: {annotations: {}}
imagePullPolicy: IfNotPresent
imagePullSecrets: []
extraVolumes: []
initContainers:
schedulerName: ""
terminationGracePeriodSeconds:

apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodepools.karpenter.sh
spec:
  group: karpenter.sh
  names:
    categories:
    - karpenter
    kind: NodePool
    plural: nodepools
    singular: nodepool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.template.spec.nodeClassRef.name
      name: NodeClass
      type: string
    - jsonPath: .status.nodes
      name: Nodes
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.weight
      name: Weight
      priority: 1
      type: integer
    - jsonPath: .status.resources.cpu
      name: CPU
      priority: 1
      type: string
    - jsonPath: .status.resources.memory
      name: Memory
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: Says which nodes may be launched, and when they may be removed.
        properties:
          spec:
            description: Which nodes may be launched, and when they may be removed.
            properties:
              disruption:
                default:
                  budgets:
                  - nodes: 10%
                  consolidateAfter: 0s
                  consolidationPolicy: WhenEmptyOrUnderutilized
                properties:
                  budgets:
                    default:
                    - nodes: 10%
                    description: The smallest active budget for a reason applies.
                    items:
                      properties:
                        duration:
                          description: How long it stays active, in hours and minutes.
                          nullable: true
                          pattern: ^([0-9]+h|[0-9]+m|[0-9]+h[0-9]+m)(0s)?$
                          type: string
                        nodes:
                          default: 10%
                          description: "How many of the pool's nodes may be disrupted at once: a count or a percentage."
                          pattern: ^([0-9]+|[0-9]{1,2}%|100%)$
                          type: string
                        reasons:
                          description: Empty means every reason.
                          items:
                            enum:
                            - Underutilized
                            - Empty
                            - Drifted
                            type: string
                          maxItems: 50
                          type: array
                          x-kubernetes-list-type: set
                        schedule:
                          description: When the budget becomes active, in cron syntax and UTC.
                          nullable: true
                          pattern: ^@(yearly|annually|monthly|weekly|daily|midnight|hourly)$|(\S+\s+){4}\S+
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: schedule and duration come together
                        rule: has(self.duration) == has(self.schedule)
                    maxItems: 50
                    type: array
                  consolidateAfter:
                    default: 0s
                    description: How long a node must be quiet before it may be consolidated, or `Never`.
                    pattern: ^(([0-9]+[smh])+|Never)$
                    type: string
                  consolidationPolicy:
                    default: WhenEmptyOrUnderutilized
                    enum:
                    - WhenEmpty
                    - WhenEmptyOrUnderutilized
                    - Balanced
                    type: string
                type: object
              limits:
                additionalProperties:
                  pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  x-kubernetes-int-or-string: true
                description: >-
                  Caps on the summed capacity of the pool's nodes. The key `nodes` caps their
                  number.
                type: object
              replicas:
                description: Makes this a static pool, of a fixed size.
                format: int64
                minimum: 0.0
                nullable: true
                type: integer
              template:
                properties:
                  metadata:
                    description: Copied to each claim, and then to its Node.
                    nullable: true
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                      labels:
                        additionalProperties:
                          maxLength: 63
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                          type: string
                        maxProperties: 100
                        type: object
                        x-kubernetes-validations:
                        - message: only well-known keys may be used under karpenter.sh and karpenter.k8s.aws
                          rule: >-
                            self.all(k, k in ["karpenter.k8s.aws/instance-category",
                            "karpenter.k8s.aws/instance-family", "karpenter.k8s.aws/instance-generation",
                            "karpenter.k8s.aws/instance-size", "karpenter.k8s.aws/instance-cpu",
                            "karpenter.k8s.aws/instance-cpu-manufacturer", "karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz",
                            "karpenter.k8s.aws/instance-memory", "karpenter.k8s.aws/instance-ebs-bandwidth",
                            "karpenter.k8s.aws/instance-network-bandwidth", "karpenter.k8s.aws/instance-local-nvme",
                            "karpenter.k8s.aws/instance-hypervisor",
                            "karpenter.k8s.aws/instance-encryption-in-transit-supported", "karpenter.k8s.aws/instance-capability-flex",
                            "karpenter.k8s.aws/instance-tenancy", "karpenter.k8s.aws/instance-gpu-name",
                            "karpenter.k8s.aws/instance-gpu-manufacturer", "karpenter.k8s.aws/instance-gpu-count",
                            "karpenter.k8s.aws/instance-gpu-memory", "karpenter.k8s.aws/instance-accelerator-name",
                            "karpenter.k8s.aws/instance-accelerator-manufacturer",
                            "karpenter.k8s.aws/instance-accelerator-count", "karpenter.k8s.aws/ec2nodeclass",
                            "karpenter.k8s.aws/capacity-reservation-id", "karpenter.k8s.aws/capacity-reservation-type",
                            "karpenter.k8s.aws/capacity-reservation-interruptible", "karpenter.k8s.aws/placement-group-id",
                            "karpenter.k8s.aws/placement-group-partition", "karpenter.sh/capacity-type",
                            "karpenter.sh/nodepool"] || !k.matches('^([^/]*[.])?karpenter[.](sh|k8s[.]aws)/'))
                        - message: karpenter.sh/nodepool and kubernetes.io/hostname cannot be set
                          rule: "!('karpenter.sh/nodepool' in self || 'kubernetes.io/hostname' in self)"
                    type: object
                  spec:
                    description: The fields that a pool's template and a claim share.
                    properties:
                      expireAfter:
                        default: 720h
                        description: A node's lifetime, or `Never`.
                        pattern: ^(([0-9]+[smh])+|Never)$
                        type: string
                      nodeClassRef:
                        properties:
                          group:
                            minLength: 1
                            pattern: ^[^/]*$
                            type: string
                          kind:
                            minLength: 1
                            type: string
                          name:
                            minLength: 1
                            type: string
                        required:
                        - group
                        - kind
                        - name
                        type: object
                      requirements:
                        items:
                          properties:
                            key:
                              maxLength: 316
                              pattern: >-
                                ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                              type: string
                              x-kubernetes-validations:
                              - message: only well-known keys may be used under karpenter.sh and karpenter.k8s.aws
                                rule: >-
                                  self in ["karpenter.k8s.aws/instance-category",
                                  "karpenter.k8s.aws/instance-family", "karpenter.k8s.aws/instance-generation", "karpenter.k8s.aws/instance-size",
                                  "karpenter.k8s.aws/instance-cpu", "karpenter.k8s.aws/instance-cpu-manufacturer",
                                  "karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz",
                                  "karpenter.k8s.aws/instance-memory", "karpenter.k8s.aws/instance-ebs-bandwidth",
                                  "karpenter.k8s.aws/instance-network-bandwidth", "karpenter.k8s.aws/instance-local-nvme",
                                  "karpenter.k8s.aws/instance-hypervisor",
                                  "karpenter.k8s.aws/instance-encryption-in-transit-supported", "karpenter.k8s.aws/instance-capability-flex",
                                  "karpenter.k8s.aws/instance-tenancy", "karpenter.k8s.aws/instance-gpu-name",
                                  "karpenter.k8s.aws/instance-gpu-manufacturer", "karpenter.k8s.aws/instance-gpu-count",
                                  "karpenter.k8s.aws/instance-gpu-memory", "karpenter.k8s.aws/instance-accelerator-name",
                                  "karpenter.k8s.aws/instance-accelerator-manufacturer",
                                  "karpenter.k8s.aws/instance-accelerator-count", "karpenter.k8s.aws/ec2nodeclass",
                                  "karpenter.k8s.aws/capacity-reservation-id", "karpenter.k8s.aws/capacity-reservation-type",
                                  "karpenter.k8s.aws/capacity-reservation-interruptible", "karpenter.k8s.aws/placement-group-id",
                                  "karpenter.k8s.aws/placement-group-partition", "karpenter.sh/capacity-type",
                                  "karpenter.sh/nodepool"] || !self.matches('^([^/]*[.])?karpenter[.](sh|k8s[.]aws)/')
                              - message: kubernetes.io/hostname cannot be required
                                rule: self != 'kubernetes.io/hostname'
                            minValues:
                              description: The fewest distinct values that a claim must leave open.
                              format: uint8
                              maximum: 50.0
                              minimum: 1.0
                              nullable: true
                              type: integer
                            operator:
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              - Gt
                              - Lt
                              - Gte
                              - Lte
                              type: string
                            values:
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: In needs at least one value
                            rule: self.operator != 'In' || (has(self.values) && self.values.size() > 0)
                          - message: Gt, Lt, Gte and Lte need one whole number
                            rule: "!(self.operator in ['Gt', 'Lt', 'Gte', 'Lte']) || (has(self.values) && self.values.size() == 1 && int(self.values[0]) >= 0)"
                          - message: minValues is more than the number of values
                            rule: >-
                              self.operator != 'In' || !has(self.minValues) || (has(self.values) &&
                              self.minValues <= self.values.size())
                        maxItems: 100
                        type: array
                      startupTaints:
                        description: Taints that something else removes as the node starts.
                        items:
                          properties:
                            effect:
                              enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                              type: string
                            key:
                              minLength: 1
                              pattern: >-
                                ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                              type: string
                            timeAdded:
                              description: >-
                                Time is a wrapper around time.Time which supports correct marshaling to YAML
                                and JSON.  Wrappers are provided for many of the factory methods that the time
                                package offers.
                              format: date-time
                              nullable: true
                              type: string
                            value:
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                              type: string
                          required:
                          - effect
                          - key
                          type: object
                        type: array
                      taints:
                        description: Taints that pods must tolerate.
                        items:
                          properties:
                            effect:
                              enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                              type: string
                            key:
                              minLength: 1
                              pattern: >-
                                ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                              type: string
                            timeAdded:
                              description: >-
                                Time is a wrapper around time.Time which supports correct marshaling to YAML
                                and JSON.  Wrappers are provided for many of the factory methods that the time
                                package offers.
                              format: date-time
                              nullable: true
                              type: string
                            value:
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                              type: string
                          required:
                          - effect
                          - key
                          type: object
                        type: array
                      terminationGracePeriod:
                        description: The longest that a drain may take.
                        nullable: true
                        pattern: ^([0-9]+[smh])+$
                        type: string
                    required:
                    - nodeClassRef
                    - requirements
                    type: object
                required:
                - spec
                type: object
              weight:
                description: A pod goes to the heaviest pool that can hold it.
                format: int32
                maximum: 100.0
                minimum: 1.0
                nullable: true
                type: integer
            required:
            - template
            type: object
            x-kubernetes-validations:
            - message: replicas cannot be added or removed
              rule: has(oldSelf.replicas) == has(self.replicas)
            - message: a pool with replicas cannot have a weight
              rule: "!(has(self.replicas) && has(self.weight))"
            - message: a pool with replicas can limit only nodes
              rule: "!(has(self.replicas) && has(self.limits)) || self.limits.size() == ('nodes' in self.limits ? 1 : 0)"
            - message: karpenter.sh/nodepool cannot be required
              rule: self.template.spec.requirements.all(r, r.key != 'karpenter.sh/nodepool')
            - message: the group and kind of nodeClassRef cannot change
              rule: >-
                self.template.spec.nodeClassRef.group ==
                oldSelf.template.spec.nodeClassRef.group && self.template.spec.nodeClassRef.kind ==
                oldSelf.template.spec.nodeClassRef.kind
          status:
            nullable: true
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                    message:
                      default: ""
                      type: string
                    observedGeneration:
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      default: ""
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - status
                  - type
                  type: object
                type: array
              nodeClassObservedGeneration:
                format: int64
                nullable: true
                type: integer
              nodes:
                default: 0
                format: int64
                type: integer
              resources:
                additionalProperties:
                  pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  x-kubernetes-int-or-string: true
                description: The summed capacity of the pool's nodes.
                type: object
            type: object
        required:
        - spec
        title: NodePool
        type: object
    served: true
    storage: true
    subresources:
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.nodes
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeclaims.karpenter.sh
spec:
  group: karpenter.sh
  names:
    categories:
    - karpenter
    kind: NodeClaim
    plural: nodeclaims
    singular: nodeclaim
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.node\.kubernetes\.io/instance-type
      name: Type
      type: string
    - jsonPath: .metadata.labels.karpenter\.sh/capacity-type
      name: Capacity
      type: string
    - jsonPath: .metadata.labels.topology\.kubernetes\.io/zone
      name: Zone
      type: string
    - jsonPath: .status.nodeName
      name: Node
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.imageID
      name: ImageID
      priority: 1
      type: string
    - jsonPath: .status.providerID
      name: ID
      priority: 1
      type: string
    - jsonPath: .metadata.labels.karpenter\.sh/nodepool
      name: NodePool
      priority: 1
      type: string
    - jsonPath: .spec.nodeClassRef.name
      name: NodeClass
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Drifted")].status
      name: Drifted
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: A request for one node, and then the record of its instance.
        properties:
          spec:
            description: A request for one node, and then the record of its instance.
            properties:
              expireAfter:
                default: 720h
                description: A node's lifetime, or `Never`.
                pattern: ^(([0-9]+[smh])+|Never)$
                type: string
              nodeClassRef:
                properties:
                  group:
                    minLength: 1
                    pattern: ^[^/]*$
                    type: string
                  kind:
                    minLength: 1
                    type: string
                  name:
                    minLength: 1
                    type: string
                required:
                - group
                - kind
                - name
                type: object
              requirements:
                items:
                  properties:
                    key:
                      maxLength: 316
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                      type: string
                      x-kubernetes-validations:
                      - message: only well-known keys may be used under karpenter.sh and karpenter.k8s.aws
                        rule: >-
                          self in ["karpenter.k8s.aws/instance-category",
                          "karpenter.k8s.aws/instance-family", "karpenter.k8s.aws/instance-generation", "karpenter.k8s.aws/instance-size",
                          "karpenter.k8s.aws/instance-cpu", "karpenter.k8s.aws/instance-cpu-manufacturer",
                          "karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz",
                          "karpenter.k8s.aws/instance-memory", "karpenter.k8s.aws/instance-ebs-bandwidth",
                          "karpenter.k8s.aws/instance-network-bandwidth", "karpenter.k8s.aws/instance-local-nvme",
                          "karpenter.k8s.aws/instance-hypervisor",
                          "karpenter.k8s.aws/instance-encryption-in-transit-supported", "karpenter.k8s.aws/instance-capability-flex",
                          "karpenter.k8s.aws/instance-tenancy", "karpenter.k8s.aws/instance-gpu-name",
                          "karpenter.k8s.aws/instance-gpu-manufacturer", "karpenter.k8s.aws/instance-gpu-count",
                          "karpenter.k8s.aws/instance-gpu-memory", "karpenter.k8s.aws/instance-accelerator-name",
                          "karpenter.k8s.aws/instance-accelerator-manufacturer",
                          "karpenter.k8s.aws/instance-accelerator-count", "karpenter.k8s.aws/ec2nodeclass",
                          "karpenter.k8s.aws/capacity-reservation-id", "karpenter.k8s.aws/capacity-reservation-type",
                          "karpenter.k8s.aws/capacity-reservation-interruptible", "karpenter.k8s.aws/placement-group-id",
                          "karpenter.k8s.aws/placement-group-partition", "karpenter.sh/capacity-type",
                          "karpenter.sh/nodepool"] || !self.matches('^([^/]*[.])?karpenter[.](sh|k8s[.]aws)/')
                      - message: kubernetes.io/hostname cannot be required
                        rule: self != 'kubernetes.io/hostname'
                    minValues:
                      description: The fewest distinct values that a claim must leave open.
                      format: uint8
                      maximum: 50.0
                      minimum: 1.0
                      nullable: true
                      type: integer
                    operator:
                      enum:
                      - In
                      - NotIn
                      - Exists
                      - DoesNotExist
                      - Gt
                      - Lt
                      - Gte
                      - Lte
                      type: string
                    values:
                      items:
                        type: string
                      type: array
                  required:
                  - key
                  - operator
                  type: object
                  x-kubernetes-validations:
                  - message: In needs at least one value
                    rule: self.operator != 'In' || (has(self.values) && self.values.size() > 0)
                  - message: Gt, Lt, Gte and Lte need one whole number
                    rule: "!(self.operator in ['Gt', 'Lt', 'Gte', 'Lte']) || (has(self.values) && self.values.size() == 1 && int(self.values[0]) >= 0)"
                  - message: minValues is more than the number of values
                    rule: >-
                      self.operator != 'In' || !has(self.minValues) || (has(self.values) &&
                      self.minValues <= self.values.size())
                maxItems: 100
                type: array
              resources:
                nullable: true
                properties:
                  requests:
                    additionalProperties:
                      pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    description: What the planned pods and daemons ask for together.
                    type: object
                type: object
              startupTaints:
                description: Taints that something else removes as the node starts.
                items:
                  properties:
                    effect:
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      minLength: 1
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                      type: string
                    timeAdded:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      nullable: true
                      type: string
                    value:
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                type: array
              taints:
                description: Taints that pods must tolerate.
                items:
                  properties:
                    effect:
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      minLength: 1
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                      type: string
                    timeAdded:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      nullable: true
                      type: string
                    value:
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                type: array
              terminationGracePeriod:
                description: The longest that a drain may take.
                nullable: true
                pattern: ^([0-9]+[smh])+$
                type: string
            required:
            - nodeClassRef
            - requirements
            type: object
            x-kubernetes-validations:
            - message: a claim's spec cannot change
              rule: self == oldSelf
          status:
            nullable: true
            properties:
              allocatable:
                additionalProperties:
                  pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  x-kubernetes-int-or-string: true
                description: Estimated at launch.
                type: object
              capacity:
                additionalProperties:
                  pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  x-kubernetes-int-or-string: true
                description: Estimated at launch.
                type: object
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                    message:
                      default: ""
                      type: string
                    observedGeneration:
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      default: ""
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - status
                  - type
                  type: object
                type: array
              imageID:
                nullable: true
                type: string
              lastPodEventTime:
                description: >-
                  Time is a wrapper around time.Time which supports correct marshaling to YAML
                  and JSON.  Wrappers are provided for many of the factory methods that the time
                  package offers.
                format: date-time
                nullable: true
                type: string
              nodeName:
                nullable: true
                type: string
              providerID:
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: NodeClaim
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ec2nodeclasses.karpenter.k8s.aws
spec:
  group: karpenter.k8s.aws
  names:
    categories:
    - karpenter
    kind: EC2NodeClass
    plural: ec2nodeclasses
    shortNames:
    - ec2nc
    - ec2ncs
    singular: ec2nodeclass
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.role
      name: Role
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: Configures the EC2 instances of a NodePool.
        properties:
          spec:
            description: How the EC2 instances of a NodePool are configured.
            properties:
              amiFamily:
                enum:
                - AL2
                - AL2023
                - Bottlerocket
                - Custom
                - Windows2019
                - Windows2022
                - Windows2025
                - null
                maxLength: 16
                nullable: true
                type: string
              amiSelectorTerms:
                items:
                  properties:
                    alias:
                      description: An EKS-optimised image, as `family@version`.
                      maxLength: 30
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          write family@version, with al2, al2023, bottlerocket, or a Windows family at
                          latest
                        rule: self.matches('^((al2|al2023|bottlerocket)@.+|windows20(19|22|25)@latest)$')
                    id:
                      nullable: true
                      pattern: ami-[0-9a-z]+
                      type: string
                    name:
                      nullable: true
                      type: string
                    owner:
                      nullable: true
                      type: string
                    ssmParameter:
                      nullable: true
                      type: string
                    tags:
                      additionalProperties:
                        type: string
                      description: Tags to match. The value `*` matches any.
                      maxProperties: 20
                      nullable: true
                      type: object
                      x-kubernetes-validations:
                      - message: tag keys and values may not be empty
                        rule: self.all(k, k != '' && self[k] != '')
                  type: object
                  x-kubernetes-validations:
                  - message: a term needs alias, id, name, tags or ssmParameter
                    rule: >-
                      has(self.alias) || has(self.id) || has(self.name) || has(self.tags) ||
                      has(self.ssmParameter)
                  - message: alias and id each stand alone in their term
                    rule: "!(has(self.alias) || has(self.id)) || !(has(self.name) || has(self.owner) || has(self.tags) || (has(self.alias) && has(self.id)))"
                maxItems: 30
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: an alias must be the only term
                  rule: self.size() == 1 || self.all(t, !has(t.alias))
              associatePublicIPAddress:
                nullable: true
                type: boolean
              blockDeviceMappings:
                items:
                  properties:
                    deviceName:
                      nullable: true
                      type: string
                    ebs:
                      nullable: true
                      properties:
                        deleteOnTermination:
                          nullable: true
                          type: boolean
                        encrypted:
                          nullable: true
                          type: boolean
                        iops:
                          format: int64
                          nullable: true
                          type: integer
                        kmsKeyID:
                          nullable: true
                          type: string
                        snapshotID:
                          nullable: true
                          type: string
                        throughput:
                          format: int64
                          nullable: true
                          type: integer
                        volumeInitializationRate:
                          format: int32
                          maximum: 300.0
                          minimum: 100.0
                          nullable: true
                          type: integer
                        volumeSize:
                          nullable: true
                          pattern: ^([1-9][0-9]{0,4}Gi?|[1-9][0-9]?Ti?)$
                          type: string
                        volumeType:
                          enum:
                          - standard
                          - io1
                          - io2
                          - gp2
                          - gp3
                          - sc1
                          - st1
                          nullable: true
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: a volume needs volumeSize or snapshotID
                        rule: has(self.volumeSize) || has(self.snapshotID)
                      - message: volumeInitializationRate needs a snapshotID
                        rule: "!has(self.volumeInitializationRate) || (has(self.snapshotID) && self.snapshotID.size() > 0)"
                    rootVolume:
                      description: Whether the kubelet keeps its data on this volume.
                      nullable: true
                      type: boolean
                  type: object
                maxItems: 50
                type: array
                x-kubernetes-validations:
                - message: only one mapping may be the rootVolume
                  rule: self.filter(m, has(m.rootVolume) && m.rootVolume).size() <= 1
              capacityReservationSelectorTerms:
                items:
                  properties:
                    id:
                      nullable: true
                      pattern: ^cr-[0-9a-z]+$
                      type: string
                    instanceMatchCriteria:
                      enum:
                      - open
                      - targeted
                      - null
                      nullable: true
                      type: string
                    ownerID:
                      nullable: true
                      pattern: ^[0-9]{12}$
                      type: string
                    tags:
                      additionalProperties:
                        type: string
                      description: Tags to match. The value `*` matches any.
                      maxProperties: 20
                      nullable: true
                      type: object
                      x-kubernetes-validations:
                      - message: tag keys and values may not be empty
                        rule: self.all(k, k != '' && self[k] != '')
                  type: object
                  x-kubernetes-validations:
                  - message: a term needs id, tags or instanceMatchCriteria
                    rule: has(self.id) || has(self.tags) || has(self.instanceMatchCriteria)
                maxItems: 30
                type: array
                x-kubernetes-validations:
                - message: id stands alone in its term
                  rule: >-
                    self.size() == 0 || self.exists(t, !has(t.id) || !(has(t.tags) ||
                    has(t.ownerID) || has(t.instanceMatchCriteria)))
              connectionTracking:
                description: Idle timeouts, in seconds.
                nullable: true
                properties:
                  tcpEstablishedTimeout:
                    format: int32
                    maximum: 432000.0
                    minimum: 60.0
                    nullable: true
                    type: integer
                  udpStreamTimeout:
                    format: int32
                    maximum: 180.0
                    minimum: 60.0
                    nullable: true
                    type: integer
                  udpTimeout:
                    format: int32
                    maximum: 60.0
                    minimum: 30.0
                    nullable: true
                    type: integer
                type: object
                x-kubernetes-validations:
                - message: set at least one timeout
                  rule: >-
                    has(self.udpTimeout) || has(self.udpStreamTimeout) ||
                    has(self.tcpEstablishedTimeout)
              context:
                description: Handed to CreateFleet.
                nullable: true
                type: string
              cpuOptions:
                nullable: true
                properties:
                  nestedVirtualization:
                    enum:
                    - enabled
                    - disabled
                    - null
                    nullable: true
                    type: string
                type: object
              detailedMonitoring:
                nullable: true
                type: boolean
              instanceProfile:
                description: The name of an instance profile that already exists.
                minLength: 1
                nullable: true
                type: string
              instanceStorePolicy:
                enum:
                - RAID0
                - null
                nullable: true
                type: string
              ipPrefixCount:
                format: int32
                minimum: 0.0
                nullable: true
                type: integer
              kubelet:
                description: Field names are those of the kubelet's own configuration file.
                nullable: true
                properties:
                  clusterDNS:
                    items:
                      type: string
                    type: array
                  cpuCFSQuota:
                    nullable: true
                    type: boolean
                  evictionHard:
                    additionalProperties:
                      pattern: >-
                        ^(100|[0-9]{1,2})(\.[0-9]{1,2})?%$|^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      type: string
                    maxProperties: 6
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        the keys are memory.available, pid.available, nodefs.available,
                        nodefs.inodesFree, imagefs.available, imagefs.inodesFree
                      rule: >-
                        self.all(k, k in ["memory.available", "pid.available", "nodefs.available",
                        "nodefs.inodesFree", "imagefs.available", "imagefs.inodesFree"])
                  evictionMaxPodGracePeriod:
                    format: int32
                    nullable: true
                    type: integer
                  evictionSoft:
                    additionalProperties:
                      pattern: >-
                        ^(100|[0-9]{1,2})(\.[0-9]{1,2})?%$|^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      type: string
                    maxProperties: 6
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        the keys are memory.available, pid.available, nodefs.available,
                        nodefs.inodesFree, imagefs.available, imagefs.inodesFree
                      rule: >-
                        self.all(k, k in ["memory.available", "pid.available", "nodefs.available",
                        "nodefs.inodesFree", "imagefs.available", "imagefs.inodesFree"])
                  evictionSoftGracePeriod:
                    additionalProperties:
                      pattern: .*
                      type: string
                    maxProperties: 6
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        the keys are memory.available, pid.available, nodefs.available,
                        nodefs.inodesFree, imagefs.available, imagefs.inodesFree
                      rule: >-
                        self.all(k, k in ["memory.available", "pid.available", "nodefs.available",
                        "nodefs.inodesFree", "imagefs.available", "imagefs.inodesFree"])
                  imageGCHighThresholdPercent:
                    format: int32
                    maximum: 100.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  imageGCLowThresholdPercent:
                    format: int32
                    maximum: 100.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  kubeReserved:
                    additionalProperties:
                      pattern: ^[^-]
                      type: string
                    maxProperties: 4
                    type: object
                    x-kubernetes-validations:
                    - message: the keys are cpu, memory, ephemeral-storage, pid
                      rule: self.all(k, k in ["cpu", "memory", "ephemeral-storage", "pid"])
                  maxPods:
                    minimum: 0.0
                    nullable: true
                    x-kubernetes-int-or-string: true
                  podsPerCore:
                    format: int32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  systemReserved:
                    additionalProperties:
                      pattern: ^[^-]
                      type: string
                    maxProperties: 4
                    type: object
                    x-kubernetes-validations:
                    - message: the keys are cpu, memory, ephemeral-storage, pid
                      rule: self.all(k, k in ["cpu", "memory", "ephemeral-storage", "pid"])
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: imageGCHighThresholdPercent must be above imageGCLowThresholdPercent
                  rule: "!has(self.imageGCHighThresholdPercent) || !has(self.imageGCLowThresholdPercent) || self.imageGCLowThresholdPercent < self.imageGCHighThresholdPercent"
                - message: each evictionSoft signal needs an evictionSoftGracePeriod
                  rule: "!has(self.evictionSoft) || self.evictionSoft.all(k, has(self.evictionSoftGracePeriod) && k in self.evictionSoftGracePeriod)"
                - message: each evictionSoftGracePeriod needs an evictionSoft signal
                  rule: "!has(self.evictionSoftGracePeriod) || self.evictionSoftGracePeriod.all(k, has(self.evictionSoft) && k in self.evictionSoft)"
              metadataOptions:
                default:
                  httpEndpoint: enabled
                  httpProtocolIPv6: disabled
                  httpPutResponseHopLimit: 1
                  httpTokens: required
                properties:
                  httpEndpoint:
                    default: enabled
                    enum:
                    - enabled
                    - disabled
                    type: string
                  httpProtocolIPv6:
                    default: disabled
                    enum:
                    - enabled
                    - disabled
                    type: string
                  httpPutResponseHopLimit:
                    default: 1
                    format: int64
                    maximum: 64.0
                    minimum: 1.0
                    type: integer
                  httpTokens:
                    default: required
                    enum:
                    - required
                    - optional
                    type: string
                type: object
              networkInterfaces:
                items:
                  properties:
                    deviceIndex:
                      format: int32
                      minimum: 0.0
                      type: integer
                    interfaceType:
                      enum:
                      - interface
                      - efa-only
                      type: string
                    networkCardIndex:
                      format: int32
                      minimum: 0.0
                      type: integer
                  required:
                  - deviceIndex
                  - interfaceType
                  - networkCardIndex
                  type: object
                maxItems: 150
                type: array
                x-kubernetes-validations:
                - message: card 0, device 0 must be of type interface
                  rule: >-
                    self.size() == 0 || self.exists(i, i.interfaceType == 'interface' &&
                    i.networkCardIndex == 0 && i.deviceIndex == 0)
                - message: each pair of card and device may appear once
                  rule: >-
                    self.all(a, self.exists_one(b, a.networkCardIndex == b.networkCardIndex &&
                    a.deviceIndex == b.deviceIndex))
                - message: a card may have one efa-only interface
                  rule: >-
                    self.all(a, a.interfaceType != 'efa-only' || self.exists_one(b,
                    a.networkCardIndex == b.networkCardIndex && b.interfaceType == 'efa-only'))
              placementGroupSelector:
                nullable: true
                properties:
                  id:
                    nullable: true
                    pattern: ^pg-[0-9a-z]+$
                    type: string
                  name:
                    minLength: 1
                    nullable: true
                    type: string
                type: object
                x-kubernetes-validations:
                - message: set exactly one of id and name
                  rule: has(self.id) != has(self.name)
              role:
                description: The IAM role of the nodes.
                minLength: 1
                nullable: true
                type: string
              securityGroupSelectorTerms:
                items:
                  properties:
                    id:
                      nullable: true
                      pattern: sg-[0-9a-z]+
                      type: string
                    name:
                      nullable: true
                      type: string
                    tags:
                      additionalProperties:
                        type: string
                      description: Tags to match. The value `*` matches any.
                      maxProperties: 20
                      nullable: true
                      type: object
                      x-kubernetes-validations:
                      - message: tag keys and values may not be empty
                        rule: self.all(k, k != '' && self[k] != '')
                  type: object
                  x-kubernetes-validations:
                  - message: a term needs id, name or tags
                    rule: has(self.id) || has(self.name) || has(self.tags)
                maxItems: 30
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: a term takes one of id, name and tags
                  rule: self.exists(t, [has(t.id), has(t.name), has(t.tags)].exists_one(given, given))
              subnetSelectorTerms:
                items:
                  properties:
                    id:
                      nullable: true
                      pattern: subnet-[0-9a-z]+
                      type: string
                    tags:
                      additionalProperties:
                        type: string
                      description: Tags to match. The value `*` matches any.
                      maxProperties: 20
                      nullable: true
                      type: object
                      x-kubernetes-validations:
                      - message: tag keys and values may not be empty
                        rule: self.all(k, k != '' && self[k] != '')
                  type: object
                  x-kubernetes-validations:
                  - message: a term needs id or tags
                    rule: has(self.id) || has(self.tags)
                maxItems: 30
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: id stands alone in its term
                  rule: self.exists(t, !has(t.id) || !has(t.tags))
              tags:
                additionalProperties:
                  type: string
                type: object
                x-kubernetes-validations:
                - message: a tag needs a key
                  rule: self.all(k, k != '')
                - message: kubernetes.io/cluster tags are reserved
                  rule: self.all(k, !k.startsWith('kubernetes.io/cluster'))
                - message: the cluster name, nodepool, nodeclaim and ec2nodeclass tags are reserved
                  rule: "['eks:eks-cluster-name', 'karpenter.sh/nodepool', 'karpenter.sh/nodeclaim', 'karpenter.k8s.aws/ec2nodeclass'].all(k, !(k in self))"
              userData:
                description: Runs before the generated user data, or in its place under the Custom family.
                nullable: true
                type: string
            required:
            - amiSelectorTerms
            - securityGroupSelectorTerms
            - subnetSelectorTerms
            type: object
            x-kubernetes-validations:
            - message: set exactly one of role and instanceProfile
              rule: has(self.role) != has(self.instanceProfile)
            - message: amiFamily is required unless amiSelectorTerms has an alias
              rule: has(self.amiFamily) || self.amiSelectorTerms.exists(t, has(t.alias))
            - message: amiFamily must be Custom or the alias's family
              rule: "!has(self.amiFamily) || self.amiFamily == 'Custom' || self.amiSelectorTerms.all(t, !has(t.alias) || t.alias.startsWith(self.amiFamily.lowerAscii() + '@'))"
          status:
            nullable: true
            properties:
              amis:
                items:
                  properties:
                    deprecated:
                      nullable: true
                      type: boolean
                    id:
                      type: string
                    name:
                      nullable: true
                      type: string
                    requirements:
                      items:
                        description: >-
                          A node selector requirement is a selector that contains values, a key, and an
                          operator that relates the key and values.
                        properties:
                          key:
                            description: The label key that the selector applies to.
                            type: string
                          operator:
                            description: >-
                              Represents a key's relationship to a set of values. Valid operators are In,
                              NotIn, Exists, DoesNotExist. Gt, and Lt.
                            type: string
                          values:
                            description: >-
                              An array of string values. If the operator is In or NotIn, the values array
                              must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                              be empty. If the operator is Gt or Lt, the values array must have a single
                              element, which will be interpreted as an integer. This array is replaced during a
                              strategic merge patch.
                            items:
                              type: string
                            type: array
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                  required:
                  - id
                  - requirements
                  type: object
                type: array
              capacityReservations:
                items:
                  properties:
                    availabilityZone:
                      type: string
                    endTime:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      nullable: true
                      type: string
                    id:
                      type: string
                    instanceMatchCriteria:
                      enum:
                      - open
                      - targeted
                      type: string
                    instanceType:
                      type: string
                    interruptible:
                      nullable: true
                      type: boolean
                    ownerID:
                      type: string
                    reservationType:
                      default: default
                      enum:
                      - default
                      - capacity-block
                      type: string
                    state:
                      default: active
                      enum:
                      - active
                      - expiring
                      type: string
                  required:
                  - availabilityZone
                  - id
                  - instanceMatchCriteria
                  - instanceType
                  - ownerID
                  type: object
                type: array
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                    message:
                      default: ""
                      type: string
                    observedGeneration:
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      default: ""
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - status
                  - type
                  type: object
                type: array
              instanceProfile:
                nullable: true
                type: string
              securityGroups:
                items:
                  properties:
                    id:
                      type: string
                    name:
                      nullable: true
                      type: string
                  required:
                  - id
                  type: object
                type: array
              subnets:
                items:
                  properties:
                    id:
                      type: string
                    zone:
                      type: string
                    zoneID:
                      nullable: true
                      type: string
                  required:
                  - id
                  - zone
                  type: object
                type: array
            type: object
        required:
        - spec
        title: EC2NodeClass
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeprofiles.tenon.sh
spec:
  group: tenon.sh
  names:
    categories:
    - tenon
    kind: NodeProfile
    plural: nodeprofiles
    singular: nodeprofile
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.nodePools
      name: NodePools
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Says what a group of nodes provides before pods land on them.
        properties:
          spec:
            description: >-
              What a group of nodes provides, and what must be in place before pods land on
              them.
            properties:
              daemonHeadroom:
                additionalProperties:
                  pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  x-kubernetes-int-or-string: true
                description: Room kept free for DaemonSets that do not exist yet.
                type: object
              daemonRepair:
                default: Enabled
                description: >-
                  Whether to replace a node on which a DaemonSet's pod cannot fit, or only report
                  it.
                enum:
                - Enabled
                - Disabled
                type: string
              devices:
                description: What a driver for dynamic resource allocation will publish on each new node.
                items:
                  description: Some devices that are alike.
                  properties:
                    allowMultipleAllocations:
                      default: false
                      description: Whether several claims can share the capacity of one.
                      type: boolean
                    attributes:
                      additionalProperties:
                        description: As in a ResourceSlice.
                        oneOf:
                        - required:
                          - string
                        - required:
                          - int
                        - required:
                          - bool
                        - required:
                          - version
                        properties:
                          bool:
                            type: boolean
                          int:
                            format: int64
                            type: integer
                          string:
                            type: string
                          version:
                            type: string
                        type: object
                      type: object
                    capacity:
                      additionalProperties:
                        pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        x-kubernetes-int-or-string: true
                      type: object
                    count:
                      format: uint8
                      maximum: 128.0
                      minimum: 1.0
                      type: integer
                    driver:
                      maxLength: 63
                      minLength: 1
                      type: string
                    requirements:
                      description: Which instance types have them. Empty means all.
                      items:
                        properties:
                          key:
                            maxLength: 316
                            pattern: >-
                              ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                            type: string
                            x-kubernetes-validations:
                            - message: only well-known keys may be used under karpenter.sh and karpenter.k8s.aws
                              rule: >-
                                self in ["karpenter.k8s.aws/instance-category",
                                "karpenter.k8s.aws/instance-family", "karpenter.k8s.aws/instance-generation", "karpenter.k8s.aws/instance-size",
                                "karpenter.k8s.aws/instance-cpu", "karpenter.k8s.aws/instance-cpu-manufacturer",
                                "karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz",
                                "karpenter.k8s.aws/instance-memory", "karpenter.k8s.aws/instance-ebs-bandwidth",
                                "karpenter.k8s.aws/instance-network-bandwidth", "karpenter.k8s.aws/instance-local-nvme",
                                "karpenter.k8s.aws/instance-hypervisor",
                                "karpenter.k8s.aws/instance-encryption-in-transit-supported", "karpenter.k8s.aws/instance-capability-flex",
                                "karpenter.k8s.aws/instance-tenancy", "karpenter.k8s.aws/instance-gpu-name",
                                "karpenter.k8s.aws/instance-gpu-manufacturer", "karpenter.k8s.aws/instance-gpu-count",
                                "karpenter.k8s.aws/instance-gpu-memory", "karpenter.k8s.aws/instance-accelerator-name",
                                "karpenter.k8s.aws/instance-accelerator-manufacturer",
                                "karpenter.k8s.aws/instance-accelerator-count", "karpenter.k8s.aws/ec2nodeclass",
                                "karpenter.k8s.aws/capacity-reservation-id", "karpenter.k8s.aws/capacity-reservation-type",
                                "karpenter.k8s.aws/capacity-reservation-interruptible", "karpenter.k8s.aws/placement-group-id",
                                "karpenter.k8s.aws/placement-group-partition", "karpenter.sh/capacity-type",
                                "karpenter.sh/nodepool"] || !self.matches('^([^/]*[.])?karpenter[.](sh|k8s[.]aws)/')
                            - message: kubernetes.io/hostname cannot be required
                              rule: self != 'kubernetes.io/hostname'
                          minValues:
                            description: The fewest distinct values that a claim must leave open.
                            format: uint8
                            maximum: 50.0
                            minimum: 1.0
                            nullable: true
                            type: integer
                          operator:
                            enum:
                            - In
                            - NotIn
                            - Exists
                            - DoesNotExist
                            - Gt
                            - Lt
                            - Gte
                            - Lte
                            type: string
                          values:
                            items:
                              type: string
                            type: array
                        required:
                        - key
                        - operator
                        type: object
                        x-kubernetes-validations:
                        - message: In needs at least one value
                          rule: self.operator != 'In' || (has(self.values) && self.values.size() > 0)
                        - message: Gt, Lt, Gte and Lte need one whole number
                          rule: "!(self.operator in ['Gt', 'Lt', 'Gte', 'Lte']) || (has(self.values) && self.values.size() == 1 && int(self.values[0]) >= 0)"
                        - message: minValues is more than the number of values
                          rule: >-
                            self.operator != 'In' || !has(self.minValues) || (has(self.values) &&
                            self.minValues <= self.values.size())
                      maxItems: 20
                      type: array
                  required:
                  - count
                  - driver
                  type: object
                maxItems: 20
                type: array
              expectedLabels:
                additionalProperties:
                  type: string
                description: "Labels that something else sets later: planned for, never written."
                type: object
              gates:
                items:
                  properties:
                    daemonSet:
                      description: "`namespace/name` of a DaemonSet whose pod must be Ready."
                      pattern: ^[a-z0-9-]+/[a-z0-9.-]+$
                      type: string
                    dependsOn:
                      description: >-
                        Namespaces whose pods the daemon needs, beside system-critical pods. Holds
                        never leave them nowhere to run.
                      items:
                        type: string
                      type: array
                    startupTaint:
                      description: Put back after a reboot, and removed when the gate passes.
                      nullable: true
                      properties:
                        effect:
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        key:
                          minLength: 1
                          pattern: >-
                            ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                          type: string
                        timeAdded:
                          description: >-
                            Time is a wrapper around time.Time which supports correct marshaling to YAML
                            and JSON.  Wrappers are provided for many of the factory methods that the time
                            package offers.
                          format: date-time
                          nullable: true
                          type: string
                        value:
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                          type: string
                      required:
                      - effect
                      - key
                      type: object
                  required:
                  - daemonSet
                  type: object
                type: array
              nodePools:
                description: The NodePools that this profile applies to.
                items:
                  type: string
                maxItems: 1000
                minItems: 1
                type: array
              nodeSelector:
                additionalProperties:
                  type: string
                description: Labels of nodes that Tenon did not launch, and that this profile applies to.
                nullable: true
                type: object
              onReboot:
                default: Hold
                description: In order of strictness.
                enum:
                - Ignore
                - Hold
                - Restart
                - Replace
                type: string
              runtimes:
                items:
                  properties:
                    containerd:
                      description: The handler's containerd configuration, in place of the built-in one.
                      nullable: true
                      properties:
                        options:
                          additionalProperties:
                            type: string
                          description: >-
                            The shim's options. `true`, `false` and whole numbers are written without
                            quotes.
                          type: object
                        privilegedWithoutHostDevices:
                          type: boolean
                        runtimePath:
                          description: The shim's path, where it is not on containerd's PATH.
                          nullable: true
                          type: string
                        runtimeType:
                          description: Such as `io.containerd.runc.v2`.
                          minLength: 1
                          type: string
                      required:
                      - runtimeType
                      type: object
                    install:
                      description: For the source Boot.
                      nullable: true
                      properties:
                        checksums:
                          additionalProperties:
                            type: string
                          description: |-
                            The download's SHA-256 or SHA-512, in hexadecimal, for `amd64` and `arm64`. Nodes are only
                            launched on architectures that have one.
                          type: object
                        mirror:
                          description: Takes the place of the scheme and host of the download's URL.
                          nullable: true
                          type: string
                        script:
                          description: A Bash script that installs the verified download, whose path is `$1`.
                          nullable: true
                          type: string
                        url:
                          description: Where to download from. `{version}`, `{arch}` and `{machine}` are filled in.
                          nullable: true
                          type: string
                        version:
                          description: The release to install. Sysbox and Kata have a default, with its checksums.
                          maxLength: 64
                          pattern: ^[0-9A-Za-z][0-9A-Za-z._-]*$
                          type: string
                      type: object
                    installer:
                      description: "For the source DaemonSet: its `namespace/name`, so that new nodes get the labels that it selects."
                      nullable: true
                      pattern: ^[a-z0-9-]+/[a-z0-9.-]+$
                      type: string
                    kind:
                      description: Which runtime this is, where the handler's name does not say.
                      enum:
                      - Sysbox
                      - gVisor
                      - Kata
                      - Other
                      - null
                      nullable: true
                      type: string
                    needsVirtualization:
                      description: Whether it needs an instance type that can run virtual machines. Kata does.
                      nullable: true
                      type: boolean
                    probe:
                      description: The pod that must succeed under a runtime before a node opens.
                      nullable: true
                      properties:
                        command:
                          description: The default is `/pause -v` in a pause image, and `true` in any other.
                          items:
                            type: string
                          type: array
                        image:
                          minLength: 1
                          nullable: true
                          type: string
                      type: object
                    runtimeClass:
                      description: >-
                        The RuntimeClass that gives the handler, node selector, tolerations and
                        overhead.
                      maxLength: 253
                      minLength: 1
                      type: string
                    source:
                      default: Image
                      description: "How a runtime gets onto a node: baked into the image, installed at boot, or by an installer."
                      enum:
                      - Image
                      - Boot
                      - DaemonSet
                      type: string
                  required:
                  - runtimeClass
                  type: object
                maxItems: 20
                type: array
              unsafeSysctls:
                description: Unsafe sysctls that the kubelet allows. A trailing `*` matches any ending.
                items:
                  type: string
                type: array
            type: object
            x-kubernetes-validations:
            - message: set nodePools or nodeSelector
              rule: has(self.nodePools) || has(self.nodeSelector)
          status:
            nullable: true
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                    message:
                      default: ""
                      type: string
                    observedGeneration:
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      default: ""
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - status
                  - type
                  type: object
                type: array
            type: object
        required:
        - spec
        title: ProfileWithDevices
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: capacitybuffers.autoscaling.x-k8s.io
spec:
  group: autoscaling.x-k8s.io
  names:
    categories:
    - autoscaling
    kind: CapacityBuffer
    plural: capacitybuffers
    shortNames:
    - cb
    singular: capacitybuffer
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.replicas
      name: Replicas
      type: integer
    - jsonPath: .status.conditions[?(@.type=="ReadyForProvisioning")].reason
      name: Template
      type: string
    - jsonPath: .status.conditions[?(@.type=="Provisioning")].reason
      name: Room
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Keeps room free for pods that do not exist yet.
        properties:
          spec:
            description: Room that is kept free for pods that do not exist yet.
            properties:
              limits:
                additionalProperties:
                  pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  x-kubernetes-int-or-string: true
                description: >-
                  Caps on the summed requests. With no count, there are as many pods as these
                  allow.
                type: object
              percentage:
                description: >-
                  Of the workload's replicas, rounded up. The larger of this and `replicas`
                  counts.
                format: int32
                minimum: 0.0
                nullable: true
                type: integer
              podTemplateRef:
                description: A PodTemplate in this namespace, which gives the shape of one pod.
                nullable: true
                properties:
                  name:
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              provisioningStrategy:
                default: buffer.x-k8s.io/active-capacity
                description: Copied to the status, and not checked.
                type: string
              replicas:
                format: int32
                minimum: 0.0
                nullable: true
                type: integer
              scalableRef:
                description: A Deployment, StatefulSet or ReplicaSet in this namespace, whose template does.
                nullable: true
                properties:
                  apiGroup:
                    description: Empty means `apps`.
                    type: string
                  kind:
                    minLength: 1
                    type: string
                  name:
                    minLength: 1
                    type: string
                required:
                - kind
                - name
                type: object
            type: object
            x-kubernetes-validations:
            - message: podTemplateRef and scalableRef exclude each other
              rule: "!(has(self.podTemplateRef) && has(self.scalableRef))"
            - message: podTemplateRef needs replicas or limits
              rule: has(self.replicas) || has(self.limits) || !has(self.podTemplateRef)
          status:
            nullable: true
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                    message:
                      default: ""
                      type: string
                    observedGeneration:
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      default: ""
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - status
                  - type
                  type: object
                type: array
              podTemplateGeneration:
                format: int64
                nullable: true
                type: integer
              podTemplateRef:
                nullable: true
                properties:
                  name:
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              provisioningStrategy:
                nullable: true
                type: string
              replicas:
                description: How many pods it keeps room for.
                format: int32
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: CapacityBuffer
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeoverlays.karpenter.sh
spec:
  group: karpenter.sh
  names:
    categories:
    - karpenter
    kind: NodeOverlay
    plural: nodeoverlays
    shortNames:
    - overlays
    singular: nodeoverlay
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.weight
      name: Weight
      priority: 1
      type: integer
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Changes the prices or the extended resources that some instance types are
          planned with.
        properties:
          spec:
            description: >-
              Changes what the planner believes of some instance types. It never changes a
              Node.
            properties:
              capacity:
                additionalProperties:
                  pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  x-kubernetes-int-or-string: true
                description: Extended resources that the nodes will advertise.
                type: object
              price:
                description: Dollars an hour, in place of the cloud's price.
                nullable: true
                pattern: ^\d+(\.\d+)?$
                type: string
              priceAdjustment:
                description: A signed amount or percentage, such as -0.5 or +10%.
                nullable: true
                pattern: ^([+-]\d*\.?\d+|\+\d*\.?\d+%|-(100|\d{1,2}(\.\d+)?)%)$
                type: string
              requirements:
                description: >-
                  On the labels of the type, the offering and the pool's template, and on the
                  pool's name.
                items:
                  properties:
                    key:
                      maxLength: 316
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                      type: string
                      x-kubernetes-validations:
                      - message: only well-known keys may be used under karpenter.sh and karpenter.k8s.aws
                        rule: >-
                          self in ["karpenter.k8s.aws/instance-category",
                          "karpenter.k8s.aws/instance-family", "karpenter.k8s.aws/instance-generation", "karpenter.k8s.aws/instance-size",
                          "karpenter.k8s.aws/instance-cpu", "karpenter.k8s.aws/instance-cpu-manufacturer",
                          "karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz",
                          "karpenter.k8s.aws/instance-memory", "karpenter.k8s.aws/instance-ebs-bandwidth",
                          "karpenter.k8s.aws/instance-network-bandwidth", "karpenter.k8s.aws/instance-local-nvme",
                          "karpenter.k8s.aws/instance-hypervisor",
                          "karpenter.k8s.aws/instance-encryption-in-transit-supported", "karpenter.k8s.aws/instance-capability-flex",
                          "karpenter.k8s.aws/instance-tenancy", "karpenter.k8s.aws/instance-gpu-name",
                          "karpenter.k8s.aws/instance-gpu-manufacturer", "karpenter.k8s.aws/instance-gpu-count",
                          "karpenter.k8s.aws/instance-gpu-memory", "karpenter.k8s.aws/instance-accelerator-name",
                          "karpenter.k8s.aws/instance-accelerator-manufacturer",
                          "karpenter.k8s.aws/instance-accelerator-count", "karpenter.k8s.aws/ec2nodeclass",
                          "karpenter.k8s.aws/capacity-reservation-id", "karpenter.k8s.aws/capacity-reservation-type",
                          "karpenter.k8s.aws/capacity-reservation-interruptible", "karpenter.k8s.aws/placement-group-id",
                          "karpenter.k8s.aws/placement-group-partition", "karpenter.sh/capacity-type",
                          "karpenter.sh/nodepool"] || !self.matches('^([^/]*[.])?karpenter[.](sh|k8s[.]aws)/')
                      - message: kubernetes.io/hostname cannot be required
                        rule: self != 'kubernetes.io/hostname'
                    minValues:
                      description: The fewest distinct values that a claim must leave open.
                      format: uint8
                      maximum: 50.0
                      minimum: 1.0
                      nullable: true
                      type: integer
                    operator:
                      enum:
                      - In
                      - NotIn
                      - Exists
                      - DoesNotExist
                      - Gt
                      - Lt
                      - Gte
                      - Lte
                      type: string
                    values:
                      items:
                        type: string
                      type: array
                  required:
                  - key
                  - operator
                  type: object
                  x-kubernetes-validations:
                  - message: In needs at least one value
                    rule: self.operator != 'In' || (has(self.values) && self.values.size() > 0)
                  - message: Gt, Lt, Gte and Lte need one whole number
                    rule: "!(self.operator in ['Gt', 'Lt', 'Gte', 'Lte']) || (has(self.values) && self.values.size() == 1 && int(self.values[0]) >= 0)"
                  - message: minValues is more than the number of values
                    rule: >-
                      self.operator != 'In' || !has(self.minValues) || (has(self.values) &&
                      self.minValues <= self.values.size())
                maxItems: 100
                type: array
              weight:
                description: Of several overlays that set one price or resource, the heaviest counts.
                format: int32
                maximum: 10000.0
                minimum: 1.0
                nullable: true
                type: integer
            required:
            - requirements
            type: object
            x-kubernetes-validations:
            - message: price and priceAdjustment exclude each other
              rule: "!(has(self.price) && has(self.priceAdjustment))"
            - message: NotIn needs at least one value
              rule: >-
                self.requirements.all(r, r.operator != 'NotIn' || (has(r.values) &&
                r.values.size() > 0))
            - message: capacity is for extended resources only
              rule: "!has(self.capacity) || !['cpu', 'memory', 'ephemeral-storage', 'pods'].exists(name, name in self.capacity)"
          status:
            nullable: true
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                    message:
                      default: ""
                      type: string
                    observedGeneration:
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      default: ""
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - status
                  - type
                  type: object
                type: array
            type: object
        required:
        - spec
        title: NodeOverlay
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: discounts.tenon.sh
spec:
  group: tenon.sh
  names:
    categories:
    - karpenter
    kind: Discount
    plural: discounts
    singular: discount
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.used
      name: Used
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A negotiated discount, or this cluster's share of a Savings Plan or of Reserved
          Instances.
        properties:
          spec:
            description: "Lower prices for some machines: for all of them, or as far as a commitment reaches."
            properties:
              commitment:
                description: >-
                  What is paid whether it is used or not. It covers on-demand instances, at the
                  rates above.
                nullable: true
                properties:
                  dollarsPerHour:
                    format: double
                    nullable: true
                    type: number
                  instances:
                    format: int32
                    nullable: true
                    type: integer
                type: object
              ends:
                description: From then on, it has no effect.
                format: date-time
                nullable: true
                type: string
              percent:
                description: How much less than the live price is paid.
                format: double
                nullable: true
                type: number
              rates:
                additionalProperties:
                  format: double
                  type: number
                description: >-
                  Dollars an hour by instance type, in place of the percentage. With no
                  percentage, only these types count.
                maxProperties: 5000
                type: object
              requirements:
                description: On the labels of the machine and its offering. None selects every machine.
                items:
                  properties:
                    key:
                      maxLength: 316
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                      type: string
                      x-kubernetes-validations:
                      - message: only well-known keys may be used under karpenter.sh and karpenter.k8s.aws
                        rule: >-
                          self in ["karpenter.k8s.aws/instance-category",
                          "karpenter.k8s.aws/instance-family", "karpenter.k8s.aws/instance-generation", "karpenter.k8s.aws/instance-size",
                          "karpenter.k8s.aws/instance-cpu", "karpenter.k8s.aws/instance-cpu-manufacturer",
                          "karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz",
                          "karpenter.k8s.aws/instance-memory", "karpenter.k8s.aws/instance-ebs-bandwidth",
                          "karpenter.k8s.aws/instance-network-bandwidth", "karpenter.k8s.aws/instance-local-nvme",
                          "karpenter.k8s.aws/instance-hypervisor",
                          "karpenter.k8s.aws/instance-encryption-in-transit-supported", "karpenter.k8s.aws/instance-capability-flex",
                          "karpenter.k8s.aws/instance-tenancy", "karpenter.k8s.aws/instance-gpu-name",
                          "karpenter.k8s.aws/instance-gpu-manufacturer", "karpenter.k8s.aws/instance-gpu-count",
                          "karpenter.k8s.aws/instance-gpu-memory", "karpenter.k8s.aws/instance-accelerator-name",
                          "karpenter.k8s.aws/instance-accelerator-manufacturer",
                          "karpenter.k8s.aws/instance-accelerator-count", "karpenter.k8s.aws/ec2nodeclass",
                          "karpenter.k8s.aws/capacity-reservation-id", "karpenter.k8s.aws/capacity-reservation-type",
                          "karpenter.k8s.aws/capacity-reservation-interruptible", "karpenter.k8s.aws/placement-group-id",
                          "karpenter.k8s.aws/placement-group-partition", "karpenter.sh/capacity-type",
                          "karpenter.sh/nodepool"] || !self.matches('^([^/]*[.])?karpenter[.](sh|k8s[.]aws)/')
                      - message: kubernetes.io/hostname cannot be required
                        rule: self != 'kubernetes.io/hostname'
                    minValues:
                      description: The fewest distinct values that a claim must leave open.
                      format: uint8
                      maximum: 50.0
                      minimum: 1.0
                      nullable: true
                      type: integer
                    operator:
                      enum:
                      - In
                      - NotIn
                      - Exists
                      - DoesNotExist
                      - Gt
                      - Lt
                      - Gte
                      - Lte
                      type: string
                    values:
                      items:
                        type: string
                      type: array
                  required:
                  - key
                  - operator
                  type: object
                  x-kubernetes-validations:
                  - message: In needs at least one value
                    rule: self.operator != 'In' || (has(self.values) && self.values.size() > 0)
                  - message: Gt, Lt, Gte and Lte need one whole number
                    rule: "!(self.operator in ['Gt', 'Lt', 'Gte', 'Lte']) || (has(self.values) && self.values.size() == 1 && int(self.values[0]) >= 0)"
                  - message: minValues is more than the number of values
                    rule: >-
                      self.operator != 'In' || !has(self.minValues) || (has(self.values) &&
                      self.minValues <= self.values.size())
                maxItems: 100
                type: array
            type: object
          status:
            nullable: true
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                    message:
                      default: ""
                      type: string
                    observedGeneration:
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      default: ""
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - status
                  - type
                  type: object
                type: array
              used:
                description: How much of the commitment the cluster's nodes use.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Discount
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pauses.tenon.sh
spec:
  group: tenon.sh
  names:
    categories:
    - karpenter
    kind: Pause
    plural: pauses
    singular: pause
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="InForce")].status
      name: In force
      type: string
    - jsonPath: .spec.until
      name: Until
      type: string
    - jsonPath: .spec.nodePools
      name: Pools
      type: string
    - jsonPath: .spec.reason
      name: Reason
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Stops every disruption that Tenon would choose, expiry included, until a set
          time.
        properties:
          spec:
            description: Stops Tenon from disrupting nodes. Launches and interruptions go on.
            properties:
              nodePools:
                description: None means every pool.
                items:
                  type: string
                maxItems: 100
                type: array
              reason:
                description: For people, such as an incident's number.
                maxLength: 200
                type: string
              until:
                description: From then on, it has no effect.
                format: date-time
                type: string
            required:
            - until
            type: object
          status:
            nullable: true
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                    message:
                      default: ""
                      type: string
                    observedGeneration:
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      default: ""
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - status
                  - type
                  type: object
                type: array
            type: object
        required:
        - spec
        title: Pause
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: zoneavoidances.tenon.sh
spec:
  group: tenon.sh
  names:
    categories:
    - karpenter
    kind: ZoneAvoidance
    plural: zoneavoidances
    singular: zoneavoidance
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="InForce")].status
      name: In force
      type: string
    - jsonPath: .spec.until
      name: Until
      type: string
    - jsonPath: .spec.zone
      name: Zone
      type: string
    - jsonPath: .spec.drain
      name: Drain
      type: boolean
    - jsonPath: .spec.reason
      name: Reason
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Stops launches in one zone until a set time, and may move the nodes that are
          there.
        properties:
          spec:
            description: Keeps new nodes out of a zone.
            properties:
              drain:
                default: false
                description: >-
                  Whether the zone's nodes count as drifted, and so are replaced within budgets
                  and PDBs.
                type: boolean
              reason:
                description: For people, such as an incident's number.
                maxLength: 200
                type: string
              until:
                description: From then on, it has no effect.
                format: date-time
                type: string
              zone:
                description: As in the label topology.kubernetes.io/zone.
                maxLength: 63
                minLength: 1
                type: string
            required:
            - until
            - zone
            type: object
          status:
            nullable: true
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                    message:
                      default: ""
                      type: string
                    observedGeneration:
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      default: ""
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - status
                  - type
                  type: object
                type: array
            type: object
        required:
        - spec
        title: ZoneAvoidance
        type: object
    served: true
    storage: true
    subresources:
      status: {}

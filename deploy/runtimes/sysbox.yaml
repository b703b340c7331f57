# Sysbox on Ubuntu, installed as each node boots.
# Replace my-cluster with your cluster's name.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: sysbox-runc}
handler: sysbox-runc
scheduling:
  nodeSelector: {sysbox-runtime: running}
  tolerations: [{key: example.com/runtime, value: sysbox}]
---
apiVersion: tenon.sh/v1alpha1
kind: NodeProfile
metadata: {name: sysbox}
spec:
  nodePools: [sysbox]
  runtimes: [{runtimeClass: sysbox-runc, source: Boot}]
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: sysbox}
spec:
  role: KarpenterNodeRole-my-cluster
  amiFamily: AL2
  # Canonical's image. Put your Kubernetes version in the name.
  # This takes the newest. Sysbox 0.7.1 is reported to start no pod on kernel 6.17 (nestybox/sysbox#1035),
  # so name an image with kernel 6.8 in full until you have seen a newer one work.
  amiSelectorTerms: [{owner: "099720109477", name: "ubuntu-eks/k8s_1.34/images/*ubuntu-noble-24.04-amd64-server-*"}]
  blockDeviceMappings:
    - {deviceName: /dev/sda1, rootVolume: true, ebs: {volumeSize: 50Gi, volumeType: gp3, encrypted: true}}
  subnetSelectorTerms: [{tags: {karpenter.sh/discovery: my-cluster}}]
  securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: my-cluster}}]
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: sysbox}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: sysbox}
      taints: [{key: example.com/runtime, value: sysbox, effect: NoSchedule}]
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
        - {key: karpenter.k8s.aws/instance-cpu, operator: Gt, values: ["3"]}
---
apiVersion: v1
kind: Pod
metadata: {name: hello-sysbox}
spec:
  runtimeClassName: sysbox-runc
  hostUsers: false
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources: {requests: {cpu: 500m, memory: 512Mi}}

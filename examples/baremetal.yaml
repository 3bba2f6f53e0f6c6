# Three hosts, and a pool of two workers on them. "npm run example:baremetal" runs it on simulated servers.
apiVersion: v1
kind: Secret
metadata:
  name: bmc
stringData:
  username: "${BMC_USERNAME}"
  password: "${BMC_PASSWORD}"
---
apiVersion: metal3.io/v1alpha1
kind: BareMetalHost
metadata:
  name: node0
  labels:
    rack: "a"
spec:
  bmc:
    address: ${BMC_0}
    credentialsName: bmc
---
apiVersion: metal3.io/v1alpha1
kind: BareMetalHost
metadata:
  name: node1
  labels:
    rack: "a"
spec:
  bmc:
    address: ${BMC_1}
    credentialsName: bmc
---
apiVersion: metal3.io/v1alpha1
kind: BareMetalHost
metadata:
  name: node2
  labels:
    rack: "b"
spec:
  bmc:
    address: ${BMC_2}
    credentialsName: bmc
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: metal
spec:
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: Metal3Cluster
    name: metal
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: Metal3Cluster
metadata:
  name: metal
spec:
  controlPlaneEndpoint:
    host: api.metal.invalid
    port: 6443
---
apiVersion: v1
kind: Secret
metadata:
  name: metal-bootstrap
stringData:
  value: |
    #cloud-config
    runcmd: [echo this is where the host would join]
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: Metal3MachineTemplate
metadata:
  name: metal-workers
spec:
  template:
    spec:
      hostSelector:
        matchLabels:
          rack: a
      image:
        url: http://images.invalid/node.iso
        diskFormat: live-iso
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: metal-workers
spec:
  clusterName: metal
  replicas: 2
  selector: {}
  template:
    spec:
      clusterName: metal
      version: v1.34.0
      bootstrap:
        dataSecretName: metal-bootstrap
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: Metal3MachineTemplate
        name: metal-workers

# A simulated cluster: one control-plane Machine and a pool of three workers. Nothing real is created.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: quickstart
spec:
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: SimulatedCluster
    name: quickstart
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: SimulatedCluster
metadata:
  name: quickstart
spec: {}
---
# What every machine boots with.
apiVersion: v1
kind: Secret
metadata:
  name: quickstart-bootstrap
stringData:
  value: |
    #cloud-config
    runcmd: [echo a real machine would join its cluster here]
---
# A Machine can be written by hand...
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: quickstart-control-plane
  labels:
    cluster.x-k8s.io/control-plane: ""
spec:
  clusterName: quickstart
  version: v1.34.0
  bootstrap:
    dataSecretName: quickstart-bootstrap
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: SimulatedMachine
    name: quickstart-control-plane
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: SimulatedMachine
metadata:
  name: quickstart-control-plane
spec:
  cpus: 4
  memoryGiB: 8
---
# ...or made by a pool, from a template.
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: quickstart-workers
spec:
  clusterName: quickstart
  replicas: 3
  selector: {}
  template:
    spec:
      clusterName: quickstart
      version: v1.34.0
      bootstrap:
        dataSecretName: quickstart-bootstrap
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: SimulatedMachineTemplate
        name: quickstart-workers
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: SimulatedMachineTemplate
metadata:
  name: quickstart-workers
spec:
  template:
    spec:
      cpus: 2
      memoryGiB: 4

apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: demo
spec: {}
---
apiVersion: v1
kind: Secret
metadata:
  name: demo-bootstrap
stringData:
  value: "#cloud-config"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: AcmeMachineTemplate
metadata:
  name: demo-large
spec:
  template:
    spec:
      size: large
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: demo-workers
spec:
  clusterName: demo
  replicas: 3
  template:
    spec:
      clusterName: demo
      bootstrap:
        dataSecretName: demo-bootstrap
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: AcmeMachineTemplate
        name: demo-large

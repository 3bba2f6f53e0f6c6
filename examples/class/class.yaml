# A class of simulated clusters. docs/classes.md walks through it.
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata:
  name: standard
  annotations:
    ironherd.io/max-rolling-clusters: "1"
spec:
  infrastructure:
    templateRef:
      apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
      kind: SimulatedClusterTemplate
      name: standard
  controlPlane:
    templateRef:
      apiVersion: controlplane.cluster.x-k8s.io/v1beta2
      kind: KubeadmControlPlaneTemplate
      name: standard
    machineInfrastructure:
      templateRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
        kind: SimulatedMachineTemplate
        name: standard-control-plane
  workers:
    machineDeployments:
      - class: worker
        bootstrap:
          templateRef:
            apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
            kind: KubeadmConfigTemplate
            name: standard-worker
        infrastructure:
          templateRef:
            apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
            kind: SimulatedMachineTemplate
            name: standard-worker
        healthCheck:
          checks:
            unhealthyNodeConditions:
              - type: Ready
                status: Unknown
                timeoutSeconds: 300
  variables:
    - name: cpus
      required: true
      schema:
        openAPIV3Schema:
          type: integer
          default: 2
          x-kubernetes-validations:
            - rule: self % 2 == 0
              message: must be even
  patches:
    - name: size
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
            kind: SimulatedMachineTemplate
            matchResources:
              machineDeploymentClass:
                names: [worker]
          jsonPatches:
            - op: add
              path: /spec/template/spec/cpus
              valueFrom:
                variable: cpus
            - op: add
              path: /spec/template/spec/memoryGiB
              valueFrom:
                template: "{{ mul .cpus 2 }}"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: SimulatedClusterTemplate
metadata:
  name: standard
spec:
  template:
    spec: {}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlaneTemplate
metadata:
  name: standard
spec:
  template:
    spec:
      kubeadmConfigSpec:
        clusterConfiguration:
          encryptionAlgorithm: ECDSA-P256
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: SimulatedMachineTemplate
metadata:
  name: standard-control-plane
spec:
  template:
    spec: {}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: SimulatedMachineTemplate
metadata:
  name: standard-worker
spec:
  template:
    spec: {}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: standard-worker
spec:
  template:
    spec: {}

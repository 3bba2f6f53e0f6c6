# A pool of EC2 workers for a cluster whose network and control plane exist. See docs/aws.md.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: ${CLUSTER_NAME}
spec:
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: AWSCluster
    name: ${CLUSTER_NAME}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSCluster
metadata:
  name: ${CLUSTER_NAME}
  annotations:
    cluster.x-k8s.io/managed-by: external
spec:
  region: ${AWS_REGION}
  controlPlaneEndpoint:
    host: ${API_SERVER_HOST}
    port: 6443
status:
  ready: true
---
apiVersion: v1
kind: Secret
metadata:
  name: ${CLUSTER_NAME}-bootstrap
data:
  value: ${BOOTSTRAP_DATA_BASE64}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSMachineTemplate
metadata:
  name: ${CLUSTER_NAME}-workers
spec:
  template:
    spec:
      instanceType: ${INSTANCE_TYPE:=t3.large}
      ami:
        id: ${AMI_ID}
      subnet:
        id: ${SUBNET_ID}
      additionalSecurityGroups:
        - id: ${SECURITY_GROUP_ID}
      cloudInit:
        insecureSkipSecretsManager: true
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: ${CLUSTER_NAME}-workers
spec:
  clusterName: ${CLUSTER_NAME}
  replicas: ${WORKER_MACHINE_COUNT:=2}
  selector: {}
  template:
    spec:
      clusterName: ${CLUSTER_NAME}
      bootstrap:
        dataSecretName: ${CLUSTER_NAME}-bootstrap
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: AWSMachineTemplate
        name: ${CLUSTER_NAME}-workers

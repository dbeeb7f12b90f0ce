# The permissions that CI needs on the hub. Apply this file in each environment: kubectl apply -n dev -f role.yaml

# For lading deploy --wait, and lading promote.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: lading-deploy}
rules:
  - apiGroups: [lading.dev]
    resources: [bundles]
    verbs: [get, list, watch, create, update]
  # To find the clusters that a change of targets drops.
  - apiGroups: [lading.dev]
    resources: [clusters, clustergroups, assignments, reports]
    verbs: [list]
  # In a Role, this allows reading only its own namespace, whose UID identifies the hub to lading gc.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  # For lading status, to tell whether the controller is down.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [lading-controller]
    verbs: [get]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: lading-deploy}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: lading-deploy}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lading-deploy}
subjects: [{kind: ServiceAccount, name: lading-deploy}]
---
# For lading diff. It is read-only, because a pull request can modify the pipeline that reviews it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: lading-review}
rules:
  - apiGroups: [lading.dev]
    resources: [bundles, clusters, clustergroups, assignments, reports]
    verbs: [get, list]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: lading-review}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: lading-review}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lading-review}
subjects: [{kind: ServiceAccount, name: lading-review}]

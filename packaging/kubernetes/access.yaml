# All that Nightjar may do in the cluster. These belong in the namespace where its Jobs run.
# `nightjar doctor` tests each permission, and says what it is for.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nightjar
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nightjar
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, list, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  # A Job owns its Secrets and ConfigMaps, and they go when it goes.
  - {apiGroups: [""], resources: [secrets, configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nightjar
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nightjar}
subjects:
  - {kind: ServiceAccount, name: nightjar}
---
# A measured server listens on loopback. This shuts its sidecars' ports too.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: nightjar-jobs
spec:
  podSelector:
    matchExpressions: [{key: nightjar.job, operator: Exists}]
  policyTypes: [Ingress]

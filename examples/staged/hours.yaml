apiVersion: v1
kind: ConfigMap
metadata:
  name: hours
data:
  weekdays: 8 to 18

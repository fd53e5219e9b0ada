apiVersion: example.com/v1
kind: Split
metadata: {name: web, namespace: shop}
spec: {route: web, stable: web, canary: web-canary, percent: 10}

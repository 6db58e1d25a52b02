apiVersion: v2
name: kiosk
version: 1.2.0
appVersion: "3.4"

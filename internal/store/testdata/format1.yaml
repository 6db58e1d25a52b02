apiVersion: v1
data:
  chunk: KLUv/UQAgQANBwAyUTQhQKdUAK3AhuAktYZG+floKHhaB11zkuSmyo0or0ovPRYB94eDwbMCA+/tlWnm54RIZdCAtz/aVvqjuLe9gA7xdkhl4udMZULPBuMO+u0NSHUgIJWJZqSlEMeP4t60YiqsFJHqRS2GMUIVWfKUtF7Cj/nci9qbyvnzybgIYU739p4yvmmnciEd9eceAbAFwfegQen1oEFRGIuuwClFLijFSb+9gF3j5wwqTqUFGZ6DDCpeGIopLi5BLMa13tvtoxcSvmm3tC2t/Iag/WG5Ga++CQMAWXZY+IehD/NQjBSZ6BxS
immutable: true
kind: Secret
metadata:
  labels:
    dunnage.dev/store: record
    dunnage.dev/store-owner: shop
    dunnage.dev/store-part: chunk
  name: dunnage.record-chunk.3ffdb229fc54fd35cf9decb59749e5ab-1.0.shop
type: dunnage.dev/chunk
---
apiVersion: v1
data:
  chunk: KLUv/UQAFQA9BAAiiBwikLcBM8Um2ROtd4WFpJCe7NZPMtOhBbzwLSS9ZMayzHEXAgbItOPhEqUeBqn1Mibm9+1YznT+vh2GTNt5umQC4h1gHHzfwKd4ql/f97Ng6CmgBEtLFoDSlmKNrcWUPXXc6Ed7ptw8fUHfw/gmowtP8qMGAFCLFQNj1XI1GFmuhtzyBjNr8RDi
immutable: true
kind: Secret
metadata:
  labels:
    dunnage.dev/store: record
    dunnage.dev/store-owner: shop
    dunnage.dev/store-part: chunk
  name: dunnage.record-chunk.e0c446cf22c6af99338db7e38dbbd159-1.0.shop
type: dunnage.dev/chunk
---
apiVersion: v1
data:
  format: MQ==
  record: KLUv/WRaA7UNAFKfWCMwaywAAHWUO5aYozJQ/v4ClB9rdovHeAlGacIMrUDXUFCwCpNietQL6Aa+v0MZoJvHcQz9/SNRaABOWXClYCJDMCwiSi8KwzBGqMS2XsKYt/gxPzW1BEX7BqWMxk25kFDzlNWxbB5GdYzvK2xaxqtp32DiFLYgiedggwovDYksLm4hLUaGed/HPpodTcpXeyilq9fHOfx9Q1dHHBVqx9V05wwWMk4q8D2csvHHPjbUANFotmMSXCkmxZFDWxD4HkwkzTyYSJLWokMwY5ERisKrr7CvDXbP1ZHDc0s3hWnL44Yt8pLAqCwcG2MPxphEOZ1ztY9qLyS82vfC1drOFdvXiHvh0SvF9AbaPA0DAJg2zZBE69UT1tq1ti0EZB2SdUCwxb5vR0ZXhw27maXIRfXqTeOiOuX3k8rIQf3QK2QP9XOk+YfCvk4qq3T0wdWk/lBG/b7ZPbUdN//Yd3Xd9MEfAR0AhhpMsxgGBvTDoAAJpI+A3rXtmfRhpjkgQxfuaBu71rERrLK5JzcvpSQhcYnEDkO34cpWAVJL/W2sa26OzUKQWuVZQcbFmGJCuBuT1nbNPIHa6+o=
  summary: eyJyZWxlYXNlIjp7Im5hbWVzcGFjZSI6InRlc3QtY3RmcHd2cTUiLCJuYW1lIjoic2hvcCJ9LCJyZXZpc2lvbiI6eyJudW1iZXIiOjEsIm9wZXJhdGlvbiI6Imluc3RhbGwiLCJzdGF0ZSI6InN1Y2NlZWRlZCIsInRpbWUiOiIyMDI2LTAzLTAxVDA5OjAwOjAwWiIsInNvdXJjZXMiOlt7ImxvY2F0aW9uIjoiLi9kZXBsb3kifV0sIm9iamVjdHMiOjIsIm1lc3NhZ2UiOiJtZXNzYWdlIn19
kind: Secret
metadata:
  annotations:
    dunnage.dev/writer: IUSATRIKPU53GPN4BQBMHZHFE7
  labels:
    dunnage.dev/store: record
    dunnage.dev/store-owner: shop
    dunnage.dev/store-part: head
  name: dunnage.record.shop
type: dunnage.dev/record

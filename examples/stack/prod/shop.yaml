size: 5

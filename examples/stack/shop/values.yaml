size: 1
colour: blue

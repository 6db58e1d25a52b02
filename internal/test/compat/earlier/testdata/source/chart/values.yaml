colour: red
spare: true
tag: "1"

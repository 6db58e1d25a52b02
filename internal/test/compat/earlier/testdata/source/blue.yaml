colour: blue
spare: false
tag: "2"

colour: green
spare: false
tag: "3"

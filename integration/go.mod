module github.com/readthrough/readthrough/integration

go 1.27

require github.com/readthrough/readthrough v0.0.0

replace github.com/readthrough/readthrough => ../

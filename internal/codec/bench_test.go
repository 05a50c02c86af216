package codec_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

// A product takes about 300 bytes as JSON.
type product struct {
	ID          int64
	SKU         string
	Name        string
	Description string
	Price       float64
	Stock       int
	Active      bool
	Updated     time.Time
	Tags        []string
}

func newProduct(id int) product {
	return product{
		ID: int64(1_000_000 + id), SKU: "KB-75-ISO-DE", Name: "Mechanical keyboard",
		Description: strings.Repeat("Quiet and compact. ", 4), Price: 129.99, Stock: 412, Active: true,
		Updated: noon, Tags: []string{"office", "wireless", "keyboards", "sale"},
	}
}

func newProducts(n int) []product {
	products := make([]product, n)
	for i := range products {
		products[i] = newProduct(i)
	}
	return products
}

func Benchmark30B(b *testing.B)  { benchmark(b, box[string]{"twenty-two characters."}) }
func Benchmark300B(b *testing.B) { benchmark(b, newProduct(1)) }
func Benchmark30KB(b *testing.B) { benchmark(b, newProducts(100)) }
func Benchmark1MB(b *testing.B)  { benchmark(b, newProducts(3400)) }

func BenchmarkDecodedJSON(b *testing.B) {
	var doc any
	if err := json.Unmarshal(must(json.Marshal(newProduct(1))), &doc); err != nil {
		b.Fatal(err)
	}
	benchmark(b, doc)
}

func benchmark[T any](b *testing.B, value T) {
	values, data := encode(b, nil, value)
	thaw, _ := values.Freeze(value, data)
	text := must(json.Marshal(value))
	run := func(name string, op func() error) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := op(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	run("Decode", func() error { _, err := values.Decode(data); return err })
	run("json.Unmarshal", func() error { return json.Unmarshal(text, new(T)) })
	run("Encode", func() error { _, err := values.Encode(value); return err })
	run("json.Marshal", func() error { _, err := json.Marshal(value); return err })
	run("thaw", func() error { _, err := thaw(); return err })
}

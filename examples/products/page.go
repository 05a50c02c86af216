package main

import "fmt"

const pageSize = 20

// A Page is one page of a category, counted from 1. Its text form makes it a cache key.
type Page struct {
	Category string
	Number   int
}

// MarshalText implements encoding.TextMarshaler.
func (p Page) MarshalText() ([]byte, error) {
	return fmt.Appendf(nil, "%q %d", p.Category, p.Number), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Page) UnmarshalText(text []byte) error {
	_, err := fmt.Sscanf(string(text), "%q %d", &p.Category, &p.Number)
	return err
}

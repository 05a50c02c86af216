package codec

import (
	"encoding/json"
	"reflect"
	"time"
	"uuid"
)

// The types that an interface may hold. A type's position is its tag in stored
// entries, so the list may only grow at its end.
var dynamicPlans, dynamicTags = planDynamic(
	false, "", float64(0), []any(nil), map[string]any(nil), json.Number(""),
	int(0), int8(0), int16(0), int32(0), int64(0),
	uint(0), uint8(0), uint16(0), uint32(0), uint64(0), uintptr(0),
	float32(0), complex64(0), complex128(0),
	[]byte(nil), json.RawMessage(nil), time.Time{}, time.Duration(0), uuid.UUID{}, [16]byte{},
	[]string(nil), []int(nil), []int64(nil), []float64(nil),
	[]map[string]any(nil), map[string]string(nil), map[any]any(nil),
)

func planDynamic(samples ...any) ([]*plan, map[reflect.Type]int) {
	c := planner{plans: map[reflect.Type]*plan{}}
	plans, tags := make([]*plan, len(samples)), map[reflect.Type]int{}
	for tag, sample := range samples {
		t := reflect.TypeOf(sample)
		plans[tag], _ = c.compile(t) // none of these is refused
		tags[t] = tag
	}
	return plans, tags
}

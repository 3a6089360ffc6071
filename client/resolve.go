package client

import (
	"reflect"

	"example.com/seqstream/seq"
)

var timestampType = reflect.TypeFor[seq.Timestamp]()

// resolve returns value with ts for each seq.Pending. It changes nothing in place:
// the value may be a template that the caller uses again.
func resolve[T any](value T, ts seq.Timestamp) T {
	r := resolver{ts, make(map[visit]bool)}
	r.replace(reflect.ValueOf(&value).Elem())
	return value
}

type resolver struct {
	ts seq.Timestamp
	// inside holds the references that lead here, so that a cycle ends.
	inside map[visit]bool
}

type visit struct {
	address uintptr
	of      reflect.Type
}

// replace works on v, which is a private copy, and reports whether it changed it.
func (r resolver) replace(v reflect.Value) (changed bool) {
	switch v.Kind() {
	case reflect.Int64:
		if changed = v.Type() == timestampType && seq.Timestamp(v.Int()).IsPending(); changed {
			v.SetInt(int64(r.ts))
		}
	case reflect.Struct:
		for field, member := range v.Fields() {
			if kind := member.Kind(); field.IsExported() || kind != reflect.Pointer && kind != reflect.Map && kind != reflect.Interface {
				changed = r.replace(reflect.NewAt(field.Type, member.Addr().UnsafePointer()).Elem()) || changed
			}
		}
	case reflect.Array:
		for i := range v.Len() {
			changed = r.replace(v.Index(i)) || changed
		}
	case reflect.Interface:
		if !v.IsNil() {
			changed = r.replaceCopy(v.Elem(), v.Set)
		}
	case reflect.Pointer, reflect.Slice, reflect.Map:
		if at := (visit{v.Pointer(), v.Type()}); !v.IsNil() && !r.inside[at] && v.Type().Elem().Kind() != reflect.Uint8 {
			r.inside[at] = true
			changed = r.replaceReferent(v)
			delete(r.inside, at)
		}
	default:
	}
	return changed
}

// replaceCopy passes use a changed copy of v, if v holds a placeholder.
func (r resolver) replaceCopy(v reflect.Value, use func(reflect.Value)) (changed bool) {
	duplicate := reflect.New(v.Type()).Elem()
	duplicate.Set(v)
	if changed = r.replace(duplicate); changed {
		use(duplicate)
	}
	return changed
}

func (r resolver) replaceReferent(v reflect.Value) (changed bool) {
	var fresh reflect.Value
	switch v.Kind() {
	case reflect.Pointer:
		changed = r.replaceCopy(v.Elem(), func(duplicate reflect.Value) { fresh = duplicate.Addr() })
	case reflect.Slice:
		fresh = reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v)
		for i := range fresh.Len() {
			changed = r.replace(fresh.Index(i)) || changed
		}
	default:
		fresh = reflect.MakeMap(v.Type())
		for key, member := range v.Seq2() {
			changed = r.replaceCopy(member, func(duplicate reflect.Value) { member = duplicate }) || changed
			fresh.SetMapIndex(key, member)
		}
	}
	if changed {
		v.Set(fresh)
	}
	return changed
}

package buildkit

import "google.golang.org/protobuf/encoding/protowire"

// message holds the strings and nested messages of a protobuf message, by field.
type message map[protowire.Number][][]byte

func parseMessage(data []byte) (message, error) {
	m := message{}
	for len(data) > 0 {
		field, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			return nil, protowire.ParseError(size)
		}
		if kind == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(data)
			value, _ := protowire.ConsumeBytes(data[tagSize:])
			m[field] = append(m[field], value)
		}
		data = data[size:]
	}
	return m, nil
}

// text returns a string field. If it was sent twice, the last counts.
func (m message) text(field protowire.Number) string {
	values := m[field]
	if len(values) == 0 {
		return ""
	}
	return string(values[len(values)-1])
}

// list returns a repeated field's messages. One that is malformed reads as
// empty: the engine will refuse the whole.
func (m message) list(field protowire.Number) []message {
	list := make([]message, len(m[field]))
	for i, value := range m[field] {
		list[i], _ = parseMessage(value)
	}
	return list
}

// dictionary returns a field of type map<string, string>.
func (m message) dictionary(field protowire.Number) map[string]string {
	const key, value = 1, 2
	dictionary := map[string]string{}
	for _, entry := range m.list(field) {
		dictionary[entry.text(key)] = entry.text(value)
	}
	return dictionary
}

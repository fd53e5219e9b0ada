package jsontree

// Fits reports whether a tree's JSON may have at most so many bytes. It counts a number as one digit and
// ignores escapes, so it is false only of what is surely larger. It stops counting at the limit.
func Fits(tree Tree, bytes int) bool { return roomAfter(tree, bytes) >= 0 }

func roomAfter(value any, room int) int {
	switch v := value.(type) {
	case Tree:
		room -= len("{}") - min(len(v), len(","))
		for key, item := range v {
			if room -= len(key) + len(`"":,`); room < 0 {
				break
			}
			room = roomAfter(item, room)
		}
	case []any:
		room -= len("[]") - min(len(v), len(","))
		for _, item := range v {
			if room -= len(","); room < 0 {
				break
			}
			room = roomAfter(item, room)
		}
	case string:
		room -= len(v) + len(`""`)
	default:
		room--
	}
	return room
}

package store

import "slices"

// watchBuffer is how many writes of one record a watcher may fall behind.
const watchBuffer = 64

// Watcher receives the writes of one record, in order.
type Watcher struct {
	// Writes is closed if the watcher falls too far behind, or a write cannot be read.
	Writes <-chan Entry

	writes chan Entry
	live   *Live
	id     string
}

// Watch starts to collect a record's writes. Read the record afterwards, and no
// write is missed; the first few may be no newer than what was read.
func (l *Live) Watch(id string) *Watcher {
	writes := make(chan Entry, watchBuffer)
	w := &Watcher{Writes: writes, writes: writes, live: l, id: id}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.watchers[id] = append(l.watchers[id], w)
	return w
}

// Close ends the watch.
func (w *Watcher) Close() {
	w.live.mu.Lock()
	defer w.live.mu.Unlock()
	w.live.dropWatchers(w.id, func(other *Watcher) bool { return other == w })
}

func (l *Live) notify(entry Entry) {
	l.dropWatchers(entry.Id, func(w *Watcher) bool {
		select {
		case w.writes <- entry:
			return false
		default:
			close(w.writes)
			return true
		}
	})
}

func (l *Live) dropWatchers(id string, drop func(*Watcher) bool) {
	if watchers := slices.DeleteFunc(l.watchers[id], drop); len(watchers) > 0 {
		l.watchers[id] = watchers
	} else {
		delete(l.watchers, id)
	}
}

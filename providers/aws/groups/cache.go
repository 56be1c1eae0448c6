package groups

import "sync"

// cache is a map that is safe for concurrent use.
type cache[Key comparable, Value any] struct {
	mu     sync.Mutex
	values map[Key]Value
}

func (c *cache[Key, Value]) load(key Key) (Value, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	value, ok := c.values[key]
	return value, ok
}

func (c *cache[Key, Value]) store(key Key, value Value) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.values == nil {
		c.values = map[Key]Value{}
	}
	c.values[key] = value
}

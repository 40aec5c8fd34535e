package simulated

import (
	"cmp"
	"math"
	"time"
)

// The cost model is fitted to llama-server's throughput on the toy model with
// one thread. It says nothing about GPUs.
const (
	// A pass of n tokens takes passTime × n^batching.
	passTime = 2 * time.Millisecond
	batching = 0.65

	noFlashAttentionCost = 2.0
	quantisedCacheCost   = 0.79 // for each of K and V

	// contextStep is the multiple that a slot's context is rounded up to.
	contextStep = 256
)

func (o Options) slots() int { return cmp.Or(o.Slots, 4) }
func (o Options) batch() int { return cmp.Or(o.Batch, 2048) }

// slotContext returns the tokens that one request may hold. Slots that were
// chosen automatically share one pool.
func (o Options) slotContext() int {
	each := cmp.Or(o.Context, 4096) / max(o.Slots, 1)
	return max((each+contextStep-1)/contextStep, 1) * contextStep
}

// stepTime returns how long a step takes that works on so many tokens.
func (o Options) stepTime(tokens int) time.Duration {
	size := cmp.Or(o.MicroBatch, 512)
	cost := float64(tokens/size)*math.Pow(float64(size), batching) + math.Pow(float64(tokens%size), batching)
	if o.NoFlashAttention {
		cost *= noFlashAttentionCost
	}
	for _, cache := range []CacheType{o.CacheK, o.CacheV} {
		if cache.quantised() {
			cost *= quantisedCacheCost
		}
	}
	return time.Duration(cost * float64(passTime) / cmp.Or(o.Speed, 1))
}

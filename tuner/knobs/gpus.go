package knobs

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"nightjar/internal/input"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

// Footprint is the hardware that one server takes.
type Footprint struct {
	GPUs  int // at least 1, which a server on CPUs counts as too
	Nodes int
	// Stated is set where some setting gives the count, and not a default.
	Stated bool
	// Reach is how many devices the server must see. It is more than GPUs where
	// the settings pick devices by position, and skip some.
	Reach int
	// Unread lists the sizes that are no positive numbers, each after a space.
	Unread string

	visible int    // the devices that a variable lists, or else GPUs
	hints   string // the variables that by their names give a script or a launcher a size
}

// mostGPUs stops a product of absurd sizes from overflowing.
const mostGPUs = 1 << 20

// deviceVariables hide all devices but those that they list.
var deviceVariables = []engines.Setting{"$CUDA_VISIBLE_DEVICES", "$HIP_VISIBLE_DEVICES", "$ROCR_VISIBLE_DEVICES"}

// FootprintOf works out what a server takes from its settings. An engine that
// spreads over all the devices that it sees is taken to be given so many.
func FootprintOf(engine engines.Engine, settings tuner.Settings, given int, k engines.Knowledge) Footprint {
	r := tuner.Recipe{Engine: engine, Settings: settings, Points: []tuner.Point{{Workers: tuner.Workers{TP: given}}}}
	return newSetup(r, tuner.Change{}, k).footprint(0)
}

func (s setup) footprint(point int) Footprint {
	sizing := s.known.Sizing(s.Engine)
	f := Footprint{GPUs: 1}
	size := func(name engines.Setting) int {
		value := s.valueAt(point, name)
		n, err := input.Count(value)
		if value != "" && (err != nil || n < 1) {
			f.Unread += " " + Spoken(name) + " " + value
		}
		return min(max(n, 1), mostGPUs)
	}
	for _, name := range sizing.Factors {
		if s.valueAt(point, name) != "" && s.valueAt(point, sizing.Shared[name]) == "" {
			f.GPUs = min(f.GPUs*size(name), mostGPUs)
			f.Stated = true
		}
	}
	for _, name := range deviceVariables {
		f.visible = cmp.Or(f.visible, len(listed(s.valueAt(point, name))))
	}
	if picked := s.pickedDevices(point, sizing); len(picked) > 0 {
		f.GPUs = len(picked)
		f.Reach = slices.Max(picked) + 1
		f.Stated = true
	} else if sizing.Spreads {
		f.GPUs = cmp.Or(f.visible, s.Given, s.Points[point].GPUs(), 1)
		f.Stated = f.visible > 0
	}
	// Nodes share the ranks out and add none, but each has at least one.
	nodes := size(sizing.Nodes)
	f.Nodes = nodes + len(listed(s.valueAt(point, sizing.Remote)))
	f.GPUs = max(f.GPUs, nodes)
	first, _ := strconv.Atoi(s.valueAt(point, sizing.First))
	f.Reach = max(f.Reach, min(max(first, 0), mostGPUs)+min((f.GPUs-1)*size(sizing.Step), mostGPUs)+1)
	among := listed(s.valueAt(point, sizing.Among))
	for _, name := range among {
		if place, err := strconv.Atoi(name); err == nil { // not a UUID
			f.Reach = max(f.Reach, min(place, mostGPUs)+1)
		}
	}
	f.hints = s.sizeVariables(point, sizing)
	f.visible = cmp.Or(len(among), f.visible, f.GPUs)
	f.Stated = f.Stated && f.Unread == ""
	return f
}

// gpuCount matches the names that scripts give to a number of GPUs or servers.
var gpuCount = regexp.MustCompile(
	`^\$((\w+_)?(N_?|NUM_)GPUS?|GPUS|GPU_COUNT|GPUS_PER_NODE|NPROC_PER_NODE|WORLD_SIZE|(NUM_)?REPLICAS)$`)

// sizeVariables lists the variables at a point that are named like a size, such as $TP.
// Only the script that reads one knows what it means, so it is compared and not counted.
func (s setup) sizeVariables(point int, sizing engines.Sizing) string {
	anyEngine := s.known.Sizing(engines.Other)
	sizes := slices.Concat(sizing.Factors, anyEngine.Factors, []engines.Setting{anyEngine.Nodes})
	for i, size := range sizes {
		sizes[i] = s.identity(size)
	}
	var found []string
	for name, a := range s.at[point] {
		switch {
		case !name.IsVariable() || slices.Contains(deviceVariables, name):
		case strings.HasSuffix(string(name), "_VISIBLE_DEVICES"):
			found = append(found, fmt.Sprintf(" %s with %d", name.Name(), len(listed(a.Value))))
		case gpuCount.MatchString(string(name)) || slices.Contains(sizes, s.flagLike(name)):
			found = append(found, " "+name.Name()+"="+a.Value)
		}
	}
	slices.Sort(found)
	return strings.Join(found, "")
}

// pickedDevices returns the positions of the devices that the settings pick, if they pick.
func (s setup) pickedDevices(point int, sizing engines.Sizing) []int {
	picked := positions(s.valueAt(point, sizing.Devices))
	// Shares and the main device count along the list, where there is one.
	narrow := func(places []int) {
		if len(picked) > 0 {
			places = slices.DeleteFunc(places, func(i int) bool { return i >= len(picked) })
			for n, i := range places {
				places[n] = picked[i]
			}
		}
		if len(places) > 0 {
			picked = places
		}
	}
	single := false
	for name, value := range sizing.Single {
		single = single || strings.EqualFold(s.valueAt(point, name), value)
	}
	var places []int
	if single {
		main, _ := strconv.Atoi(s.valueAt(point, sizing.Main))
		places = []int{min(max(main, 0), mostGPUs)}
	} else {
		for i, share := range listed(s.valueAt(point, sizing.Shares)) {
			if !SameValue(share, "0") {
				places = append(places, i)
			}
		}
	}
	narrow(places)
	if len(picked) > 0 {
		picked = append(picked, positions(s.valueAt(point, sizing.Draft))...)
	}
	return slices.Compact(slices.Sorted(slices.Values(picked)))
}

func listed(value string) []string {
	return strings.FieldsFunc(value, func(c rune) bool { return strings.ContainsRune(",/; []\"", c) })
}

// positions reads a list such as CUDA0,CUDA2. A name without a number, such as none, is the first device.
func positions(value string) (places []int) {
	for _, name := range listed(value) {
		n, _ := strconv.Atoi(name[len(strings.TrimRight(name, "0123456789")):])
		places = append(places, min(n, mostGPUs))
	}
	return places
}

// differs says how another footprint is unlike this one, or nothing if it is alike.
func (f Footprint) differs(to Footprint) string {
	switch {
	case f.Unread != to.Unread:
		return "may change the server's GPUs, which cannot be counted from" + cmp.Or(to.Unread, f.Unread)
	case f.GPUs != to.GPUs:
		return fmt.Sprintf("changes the server's GPUs from %d to %d", f.GPUs, to.GPUs)
	case f.Nodes != to.Nodes:
		return fmt.Sprintf("changes the server's nodes from %d to %d", f.Nodes, to.Nodes)
	case f.visible != to.visible:
		return fmt.Sprintf("changes the GPUs that the server sees from %d to %d", f.visible, to.visible)
	case f.hints != to.hints:
		return "may change the server's GPUs, through" + cmp.Or(to.hints, f.hints)
	default:
		return ""
	}
}

func unlike(how string) error {
	return input.Errorf("this %s, which its points would not show, so no figure per GPU would hold; "+
		"give that size a recipe of its own", how)
}

// roles are the parts of a disaggregated server. A setting of one alone has its name in front.
var roles = []string{"", "prefill", "decode"}

// keepsGPUs refuses a change after which some server takes other hardware.
// With resize, it allows another number of GPUs, if that can be counted.
func keepsGPUs(r tuner.Recipe, c tuner.Change, resize bool, k engines.Knowledge) error {
	if !mayResize(r.Engine, c, k) {
		return nil
	}
	for _, role := range roles {
		if role != "" && !slices.ContainsFunc(r.Points, tuner.Point.Disaggregated) {
			break
		}
		own := recipeOfRole(r.Effective(), role)
		before, after := newSetup(own, tuner.Change{}, k), newSetup(own, changeOfRole(c, role), k)
		for i := range before.Points {
			from, to := before.footprint(i), after.footprint(i)
			if resize && from.GPUs != to.GPUs {
				from = from.resized(to)
			}
			if how := from.differs(to); how != "" {
				return unlike(how)
			}
		}
	}
	return nil
}

// mayResize reports whether a change names anything that a footprint may read. Few do, and a plan asks of thousands.
func mayResize(engine engines.Engine, c tuner.Change, k engines.Knowledge) bool {
	sizes := k.Sizing(engine).Settings()
	return len(c.Rename) > 0 || slices.ContainsFunc(Edits(c), func(a Assignment) bool {
		_, own := tuner.CutRole(string(a.Name))
		name := engines.Setting(own)
		id := k.Identity(engine, name)
		return name.IsVariable() || slices.ContainsFunc(sizes, func(size engines.Setting) bool {
			size = k.Identity(engine, size)
			return id == size || id == "no-"+size
		})
	})
}

// SameGPUs compares two versions of a recipe, where no person asked for the later one.
// It returns an input error if that serves some point's traffic on other hardware.
func SameGPUs(before, after tuner.Recipe, k engines.Knowledge) error {
	m := tuner.NewMatch(before, after)
	if !m.Identical() {
		return input.Errorf("this changes the server's GPUs, which only a person may ask for")
	}
	return countedGPUs(m, k)
}

// countedGPUs returns an input error if some pair's figures per GPU would mislead: if the
// candidate's server takes other hardware than the control's, and its point does not say so.
func countedGPUs(m tuner.Match, k engines.Knowledge) error {
	before, after := m.Control.Effective(), m.Candidate.Effective()
	for _, pair := range m.Pairs {
		p, q := pair.Control, pair.Candidate
		if p.GPUs() != q.GPUs() && sameServer(before, after, pair) {
			return input.Errorf("gpus changes from %d to %d, but the script does not use $GPUS, so both arms would run "+
				"the same server; start it on $GPUS, or state its size in args", p.GPUs(), q.GPUs())
		}
		relaid := p.Workers != q.Workers || p.Decode != q.Decode || m.New()
		had, has := before.At(p.ID()), after.At(q.ID())
		// Such a row states its own layout, and lint holds the settings to that.
		// So does one whose settings were kept outside the repository until now.
		if (relaid || len(had.Args) == 0 && p.MultiNode) && !after.Resizable {
			continue
		}
		// A benchmark whose script was missing, or stopped before its server, had no size to keep.
		mended := before.Benchmark && len(had.Args) == 0
		for _, role := range roles {
			from := FootprintOf(before.Engine, settingsOfRole(had, role), p.GPUs(), k)
			to := FootprintOf(after.Engine, settingsOfRole(has, role), q.GPUs(), k)
			if (relaid || mended) && to.GPUs <= q.GPUs() {
				from = from.resized(to)
			}
			switch how := from.differs(to); {
			case how == "":
			case after.Benchmark && len(has.Args) == 0:
				return input.Errorf("the server's settings at %s can no longer be read, so its GPUs cannot be counted; "+
					"nightjar lint says what is missing", q.ID())
			default:
				return unlike(how)
			}
			if !p.Disaggregated() {
				break
			}
		}
	}
	return nil
}

// sameServer reports whether a script that is blind to its GPUs gets nothing else that tells a pair's arms apart.
func sameServer(before, after tuner.Recipe, pair tuner.Pair) bool {
	from, to := before.At(pair.Control.ID()), after.At(pair.Candidate.ID())
	return before.BlindScript != "" && before.BlindScript == after.BlindScript &&
		before.Image == after.Image && before.Model == after.Model &&
		maps.Equal(from.Args, to.Args) && maps.Equal(from.Env, to.Env)
}

// resized returns the footprint with another's count of GPUs, and of those seen unless that is more.
func (f Footprint) resized(to Footprint) Footprint {
	f.GPUs = to.GPUs
	if to.visible <= to.GPUs {
		f.visible = to.visible
	}
	return f
}

func recipeOfRole(r tuner.Recipe, role string) tuner.Recipe {
	byPoint := map[tuner.PointID]tuner.Settings{}
	for _, p := range r.Points {
		byPoint[p.ID()] = settingsOfRole(r.At(p.ID()), role)
	}
	r.ByPoint = byPoint
	return r
}

func settingsOfRole(s tuner.Settings, role string) tuner.Settings {
	return tuner.Settings{Args: lifted(s.Args, role), Env: lifted(s.Env, role)}
}

func changeOfRole(c tuner.Change, role string) tuner.Change {
	return c.Each(func(c tuner.Change) tuner.Change {
		c.Set = lifted(c.Set, role)
		c.Env = lifted(c.Env, role)
		c.Unset = slices.Clone(c.Unset)
		for i, name := range c.Unset {
			c.Unset[i] = strings.TrimPrefix(name, role+".")
		}
		return c
	})
}

// lifted lays a role's own settings over those of every role.
func lifted(settings map[string]string, role string) map[string]string {
	out := maps.Clone(settings)
	for name, value := range settings {
		if plain, own := strings.CutPrefix(name, role+"."); own {
			out[plain] = value
		}
	}
	return out
}

package gpu

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"nightjar/internal/list"
	"nightjar/internal/runners/process"
	"nightjar/policies"
	"nightjar/tuner"
)

// Describe returns the model and the driver of the set's GPUs. It is empty without a vendor.
func (s Set) Describe(ctx context.Context) (hardware tuner.Hardware, err error) {
	var gpus []GPU
	switch {
	case s.Vendor == policies.NVIDIA:
		gpus, err = ask(ctx, describeNVIDIA, "nvidia-smi", "--query-gpu=index,uuid,driver_version,name", "--format=csv,noheader")
	case s.Vendor == policies.AMD && process.Installed("amd-smi"):
		gpus, err = ask(ctx, describeAMD, "amd-smi", "static", "--asic", "--driver", "--json")
	case s.Vendor == policies.AMD:
		gpus, err = ask(ctx, describeROCm, "rocm-smi", "--showproductname", "--showdriverversion", "--json")
	}
	var models []string
	for _, g := range gpus {
		if g.Model != "" && (len(s.Devices) == 0 || slices.ContainsFunc(s.Devices, g.Is)) {
			models = list.AppendNew(models, g.Model)
			hardware.Driver = g.Driver
		}
	}
	slices.Sort(models)
	hardware.Model = strings.Join(models, ", ")
	return hardware, err
}

func describeNVIDIA(out string) ([]GPU, error) {
	var gpus []GPU
	for _, row := range rows(out) {
		if index, err := strconv.Atoi(row[0]); err == nil {
			driver, model, _ := strings.Cut(row[2], ", ")
			gpus = append(gpus, GPU{Index: index, UUID: row[1], Hardware: tuner.Hardware{Model: model, Driver: driver}})
		}
	}
	return gpus, nil
}

func describeAMD(out string) ([]GPU, error) {
	entries, err := decodeAMD[struct {
		GPU  int `json:"gpu"`
		ASIC struct {
			Name string `json:"market_name"`
		} `json:"asic"`
		Driver struct {
			Version string `json:"version"`
		} `json:"driver"`
	}](out)
	var gpus []GPU
	for _, e := range entries {
		gpus = append(gpus, GPU{Index: e.GPU, Hardware: tuner.Hardware{Model: e.ASIC.Name, Driver: e.Driver.Version}})
	}
	return gpus, err
}

func describeROCm(out string) ([]GPU, error) {
	cards, err := decode[map[string]struct {
		Series string `json:"Card Series"`
		Driver string `json:"Driver version"`
	}](out)
	var gpus []GPU
	for name, card := range cards {
		if index, err := strconv.Atoi(strings.TrimPrefix(name, "card")); err == nil {
			gpus = append(gpus, GPU{Index: index, Hardware: tuner.Hardware{Model: card.Series, Driver: cards["system"].Driver}})
		}
	}
	return gpus, err
}

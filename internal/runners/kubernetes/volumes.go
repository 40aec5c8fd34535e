package kubernetes

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"

	"nightjar/internal/list"
	"nightjar/internal/runners/kubernetes/inpod"
)

// This file keeps a measured pod from writing to what production reads. Mounting its volumes read-only would not do,
// since engines take locks and keep compiled kernels beside the weights, and an overlay mount needs privileges. So
// such a volume is mounted read-only elsewhere, and scratch space that links to its files takes its place.

const originalsPath = "/nightjar-originals"

var (
	// privateKinds of volume end with their pod, or cannot be written.
	privateKinds = []string{"emptyDir", "ephemeral", "configMap", "secret", "projected", "downwardAPI", "image"}
	// kernelPath matches what holds devices and sockets, and no data.
	kernelPath = regexp.MustCompile(`^/(dev|sys|proc|run|var/run)(/|$)`)
	// filePath matches what may well be a file. Scratch space cannot take the place of one.
	filePath = regexp.MustCompile(`^/etc/|\.[a-z]{2,}$`)
)

// protect leaves the pod no way to write to a volume that outlives it, but for those that are named.
func (s *side) protect(writable []string) {
	var shadows []object
	for i, v := range slices.Clone(s.volumes) {
		name := text(v, "name")
		private := slices.ContainsFunc(privateKinds, func(kind string) bool { return v[kind] != nil })
		if private || len(v) == 1 || kernelPath.MatchString(text(child(v, "hostPath"), "path")) ||
			slices.Contains(writable, name) {
			continue
		}
		users, mounts := s.mountsOf(name)
		shadowed := needsShadow(v, mounts)
		if claim := child(v, "persistentVolumeClaim"); claim != nil {
			claim["readOnly"] = true // or the kubelet would give every file to the pod's fsGroup
		}
		if !shadowed {
			for _, mount := range mounts {
				mount["readOnly"] = true
			}
			continue
		}
		original, at := fmt.Sprint("nightjar-original-", i), path.Join(originalsPath, name)
		v["name"] = original
		s.volumes = append(s.volumes, object{"name": name, "emptyDir": object{}})
		command := []string{path.Join(workPath, inpod.Program), "worker", "--shadow", at}
		for _, mount := range mounts {
			command = list.AppendNew(command, "--within="+cmp.Or(text(mount, "subPath"), "."))
		}
		const shadowPath = "/nightjar-shadow"
		shadow := s.tool(fmt.Sprint("nightjar-shadow-", i), s.server, append(command, shadowPath)...)
		addMount(shadow, object{"name": name, "mountPath": shadowPath})
		for _, c := range append(users, shadow) {
			addMount(c, object{"name": original, "mountPath": at, "readOnly": true})
		}
		shadows = append(shadows, shadow)
	}
	s.before = append(shadows, s.before...)
}

// mountsOf returns the containers that mount a volume, and their mounts of it.
func (s *side) mountsOf(volume string) (users, mounts []object) {
	for _, c := range append(slices.Clone(s.before), s.server) {
		own := list.Filter(children(c, "volumeMounts"), func(mount object) bool { return text(mount, "name") == volume })
		if mounts = append(mounts, own...); len(own) > 0 {
			users = append(users, c)
		}
	}
	return users, mounts
}

// needsShadow reports whether a volume is a folder that some container expects to write to.
func needsShadow(volume object, mounts []object) bool {
	readOnly := func(o object) bool { return o["readOnly"] == true }
	for kind := range volume {
		if readOnly(child(volume, kind)) {
			return false
		}
	}
	host := child(volume, "hostPath")
	switch text(host, "type") {
	case "Directory", "DirectoryOrCreate":
	case "":
		if filePath.MatchString(text(host, "path")) {
			return false
		}
	default:
		return false
	}
	return slices.ContainsFunc(mounts, func(mount object) bool { return !readOnly(mount) }) &&
		!slices.ContainsFunc(mounts, func(mount object) bool { return filePath.MatchString(text(mount, "subPath")) })
}

func addMount(c, mount object) { c["volumeMounts"] = append(children(c, "volumeMounts"), mount) }

// preferNodeOf has the scheduler try the nodes of the pods with some labels first.
// A claim that one node has attached may be out of every other's reach.
func (s *side) preferNodeOf(labels map[string]string) {
	const key = "preferredDuringSchedulingIgnoredDuringExecution"
	affinity := s.spec
	for _, key := range []string{"affinity", "podAffinity"} {
		if child(affinity, key) == nil {
			affinity[key] = object{}
		}
		affinity = child(affinity, key)
	}
	term := object{"labelSelector": object{"matchLabels": labels}, "topologyKey": "kubernetes.io/hostname"}
	affinity[key] = append(children(affinity, key), object{"weight": 100, "podAffinityTerm": term})
}

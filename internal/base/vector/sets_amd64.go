package vector

import "golang.org/x/sys/cpu"

func processorSets() (sets []*kernels) {
	// Every processor with these also has F16C.
	if !cpu.X86.HasAVX2 || !cpu.X86.HasFMA {
		return nil
	}
	sets = append(sets, newSet("avx2", useAVX2, withByteProducts(cpu.X86.HasAVXVNNI)))
	if cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512BW && cpu.X86.HasAVX512VL {
		sets = append(sets, newSet("avx512", useAVX512, withByteProducts(cpu.X86.HasAVX512VNNI)))
	}
	return sets
}

/* For entry.S: the names and versions under which programs link to the compilers' functions. */

	.macro NVRTC version
	.irp name, CreateProgram, DestroyProgram, AddNameExpression, CompileProgram, \
		GetLoweredName, SetFlowCallback
	LINKED nvrtc\name, \version
	.endr
	.irp part, ProgramLog, CUBIN, PTX, LTOIR, NVVM, OptiXIR, TileIR
	PAIR LINKED, nvrtcGet\part, \version
	.endr
	.endm

	.macro SUFFIXED name, major, minor
	LINKED __nvJitLink\name\()_\major\()_\minor, libnvJitLink.so.\major
	.endm

	.macro NVJITLINK name, major
	LINKED nvJitLink\name, libnvJitLink.so.\major
	.irp minor, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9
	SUFFIXED \name, \major, \minor
	.endr
	.endm

	.irp major, 12, 13
	NVRTC libnvrtc.so.\major
	NVRTC libnvrtc.alt.so.\major
	.irp name, Create, Destroy, AddData, AddFile, Complete
	NVJITLINK \name, \major
	.endr
	.irp part, ErrorLog, InfoLog, LinkedCubin, LinkedPtx, LinkedLTOIR
	PAIR NVJITLINK, Get\part, \major
	.endr
	.endr

	/* libNVVM's symbols have no version. dropin.map says how these match them. */
	.irp name, CreateProgram, DestroyProgram, AddModuleToProgram, LazyAddModuleToProgram, \
		VerifyProgram, CompileProgram
	LINKED nvvm\name, CUBIND_DROPIN_1
	.endr
	PAIR LINKED, nvvmGetCompiledResult, CUBIND_DROPIN_1
	PAIR LINKED, nvvmGetProgramLog, CUBIND_DROPIN_1

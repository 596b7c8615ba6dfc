# cmake -DAR=... -DOUTPUT=... -DARCHIVES=... -P join_archives.cmake
# Makes one static library of several. Only ar's script mode keeps members that share a name, and
# it cannot quote a path, so it works on links in a folder of its own.

set(folder ${OUTPUT}.parts)
file(REMOVE_RECURSE ${folder})
file(MAKE_DIRECTORY ${folder})
set(script "create joined.a\n")
foreach(archive IN LISTS ARCHIVES)
  cmake_path(GET archive FILENAME name)
  file(CREATE_LINK ${archive} ${folder}/${name} SYMBOLIC COPY_ON_ERROR)
  string(APPEND script "addlib ${name}\n")
endforeach()
file(WRITE ${folder}/script "${script}save\nend\n")
execute_process(COMMAND ${AR} -M INPUT_FILE ${folder}/script WORKING_DIRECTORY ${folder}
                COMMAND_ERROR_IS_FATAL ANY)
file(RENAME ${folder}/joined.a ${OUTPUT})
file(REMOVE_RECURSE ${folder})

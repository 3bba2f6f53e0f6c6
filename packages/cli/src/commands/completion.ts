// Each shell's script asks the program itself, so that it never goes out of date.

import { print } from "../output/data.ts";

const SCRIPTS = {
  bash: `_ironherd() {
  local IFS=$'\\n'
  COMPREPLY=($(ironherd __complete -- "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null))
}
complete -o default -F _ironherd ironherd`,
  zsh: `#compdef ironherd
_ironherd() {
  local -a found
  found=(\${(f)"$(ironherd __complete -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( \${#found} )); then compadd -a found; else _files; fi
}
compdef _ironherd ironherd`,
  fish: `function __ironherd
  set -l word (commandline -ct)
  ironherd __complete -- (commandline -opc)[2..-1] "$word" 2>/dev/null
end
complete -c ironherd -n 'test -n "$(__ironherd)"' -f -a '(__ironherd)'`,
};

export default async function completion(_: unknown, shell: keyof typeof SCRIPTS): Promise<void> {
  print(SCRIPTS[shell]);
}

# Types at a real zsh, and checks the line that each Tab leaves: zsh completion_test.zsh PROGRAM
setopt err_exit
zmodload zsh/zpty
home=$(mktemp -d)
trap 'rm -rf $home' EXIT
mkdir $home/photos
zpty shell "cd $home && HOME=$home ZDOTDIR=$home PATH=${1:h}:\$PATH TERM=dumb zsh -fi"
zpty -w shell 'eval "$(brume completion)"; show() { print "<<$BUFFER>>"; BUFFER= }; zle -N show; bindkey "^X" show; print $((6*7))ready'
zpty -r shell output '*42ready*'

expect() {
  zpty -w -n shell $1$'\t\C-x'
  zpty -r shell output $'*>>\r\n*'
  [[ $output == *"<<$2>>"* ]] || { print -r "$1 should give $2: $output" && exit 1 }
}

expect 'brume tra' 'brume train '
expect 'brume train quicks' 'brume train quickstart '
expect 'brume train sd15 lora_r' 'brume train sd15 lora_rank='
expect 'brume train sd15 attention=fl' 'brume train sd15 attention=flash '
expect 'brume train sd15 train_data_dir=ph' 'brume train sd15 train_data_dir=photos/'

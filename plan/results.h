// What a job leaves behind: downloads, kept tensors, and the new pieces of its resident inputs.
#pragma once

#include "plan/draft.h"

// The index of the value's download, which the caller is to send.
int results_claim_download(Draft *draft, int value);

// Gives the coordinator a value's bytes, and returns the index of the download.
int results_download(Draft *draft, int value);

// After the last node.
void results_finish(Draft *draft);

#pragma once

#include "support/text.h"

"""The array types of fedcd. Each states its element type and its number of axes."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

Ints = Annotated[NDArray[np.int64], "int64", 1]
Ints2 = Annotated[NDArray[np.int64], "int64", 2]
Floats = Annotated[NDArray[np.float64], "float64", 1]
Floats2 = Annotated[NDArray[np.float64], "float64", 2]
Bytes2 = Annotated[NDArray[np.uint8], "uint8", 2]
CellNumbers = Annotated[NDArray[np.uint32], "uint32", 1]
Bits = Annotated[NDArray[np.uint64], "uint64", 1]
Bits2 = Annotated[NDArray[np.uint64], "uint64", 2]
Flags = NDArray[np.bool_]
